#include "expr/value.h"

#include "expr/real.h"

enum { INT_BITS = 127 };

const char *sg_op_name(sg_op op) {
    static const char *const NAMES[SG_OP_COUNT] = {
        [SG_OP_CONST] = "const",
        [SG_OP_SYMBOL] = "symbol",
        [SG_OP_ITE] = "ite",
        [SG_OP_ADD] = "add",
        [SG_OP_SUB] = "sub",
        [SG_OP_MUL] = "mul",
        [SG_OP_FLOORDIV] = "floordiv",
        [SG_OP_MOD] = "mod",
        [SG_OP_TRUEDIV] = "truediv",
        [SG_OP_POW] = "pow",
        [SG_OP_LSHIFT] = "lshift",
        [SG_OP_RSHIFT] = "rshift",
        [SG_OP_BITAND] = "and_",
        [SG_OP_BITOR] = "or_",
        [SG_OP_BITXOR] = "xor",
        [SG_OP_MIN] = "min",
        [SG_OP_MAX] = "max",
        [SG_OP_ROUND_DIGITS] = "round",
        [SG_OP_COPYSIGN] = "copysign",
        [SG_OP_EQ] = "eq",
        [SG_OP_NE] = "ne",
        [SG_OP_LT] = "lt",
        [SG_OP_LE] = "le",
        [SG_OP_GT] = "gt",
        [SG_OP_GE] = "ge",
        [SG_OP_AND] = "and_",
        [SG_OP_OR] = "or_",
        [SG_OP_NOT] = "not_",
        [SG_OP_NEG] = "neg",
        [SG_OP_ABS] = "abs",
        [SG_OP_FLOAT] = "float",
        [SG_OP_FLOOR] = "floor",
        [SG_OP_CEIL] = "ceil",
        [SG_OP_TRUNC] = "trunc",
        [SG_OP_ROUND] = "round",
        [SG_OP_BIT_LENGTH] = "bit_length",
        [SG_OP_SQRT] = "sqrt",
        [SG_OP_EXP] = "exp",
        [SG_OP_LOG] = "log",
        [SG_OP_LOG2] = "log2",
        [SG_OP_LOG10] = "log10",
        [SG_OP_SIN] = "sin",
        [SG_OP_COS] = "cos",
        [SG_OP_TAN] = "tan",
        [SG_OP_ASIN] = "asin",
        [SG_OP_ACOS] = "acos",
        [SG_OP_ATAN] = "atan",
        [SG_OP_SINH] = "sinh",
        [SG_OP_COSH] = "cosh",
        [SG_OP_TANH] = "tanh",
    };
    return NAMES[op];
}

sg_type sg_op_result_type(sg_op op, const sg_type *operands) {
    if (op == SG_OP_ITE) {
        return operands[1];
    }
    if (op >= SG_OP_EQ && op <= SG_OP_NOT) {
        return SG_TYPE_BOOL;
    }
    if (op >= SG_OP_FLOOR && op <= SG_OP_BIT_LENGTH) {
        return SG_TYPE_INT;
    }
    sg_type first = operands[0];
    sg_type second = sg_op_arity(op) == 2 ? operands[1] : first;
    if (op >= SG_OP_FLOAT || op == SG_OP_TRUEDIV || op == SG_OP_COPYSIGN ||
        first == SG_TYPE_FLOAT || second == SG_TYPE_FLOAT) {
        return SG_TYPE_FLOAT;
    }
    bool keeps_bools = op >= SG_OP_BITAND && op <= SG_OP_MAX;
    return keeps_bools && first == second ? first : SG_TYPE_INT;
}

static sg_status checked(bool fits) {
    return fits ? SG_OK : SG_OVERFLOW;
}

static sg_status power(sg_int base, sg_int exponent, sg_int *result) {
    if (exponent < 0) {
        return base == 0 ? SG_ZERO_DIVISION : SG_DOMAIN;
    }
    for (*result = 1; exponent > 0; exponent >>= 1) {
        SG_TRY(checked(!(exponent & 1) || sg_int_mul(*result, base, result)));
        SG_TRY(checked(exponent == 1 || sg_int_mul(base, base, &base)));
    }
    return SG_OK;
}

static sg_status shift(sg_op op, sg_int a, sg_int count, sg_int *result) {
    if (count < 0) {
        return SG_DOMAIN;
    }
    if (op == SG_OP_RSHIFT || a == 0) {
        *result = a >> (count < INT_BITS ? (int)count : INT_BITS);
        return SG_OK;
    }
    return checked(count < INT_BITS && sg_int_mul(a, (sg_int)1 << (int)count, result));
}

static sg_int bit_length(sg_int a) {
    sg_int length = 0;
    for (a = sg_int_abs(a); a != 0; a >>= 1) {
        length++;
    }
    return length;
}

static sg_status apply_to_ints(sg_op op, sg_int a, sg_int b, sg_int *result) {
    switch (op) {
    case SG_OP_ADD:
        return checked(sg_int_add(a, b, result));
    case SG_OP_SUB:
        return checked(sg_int_sub(a, b, result));
    case SG_OP_MUL:
        return checked(sg_int_mul(a, b, result));
    case SG_OP_FLOORDIV:
    case SG_OP_MOD:
        if (b == 0) {
            return SG_ZERO_DIVISION;
        }
        *result = op == SG_OP_MOD ? sg_int_mod(a, b) : sg_int_floordiv(a, b);
        return SG_OK;
    case SG_OP_POW:
        return power(a, b, result);
    case SG_OP_LSHIFT:
    case SG_OP_RSHIFT:
        return shift(op, a, b, result);
    case SG_OP_BITAND:
    case SG_OP_BITOR:
    case SG_OP_BITXOR:
        *result = op == SG_OP_BITAND ? a & b : op == SG_OP_BITOR ? a | b : a ^ b;
        return checked(*result >= -SG_INT_MAX);
    case SG_OP_MIN:
    case SG_OP_MAX:
        *result = (a < b) == (op == SG_OP_MIN) ? a : b;
        return SG_OK;
    case SG_OP_NEG:
    case SG_OP_ABS:
        *result = op == SG_OP_NEG ? -a : sg_int_abs(a);
        return SG_OK;
    case SG_OP_BIT_LENGTH:
        *result = bit_length(a);
        return SG_OK;
    default:
        *result = a;
        return op >= SG_OP_FLOOR && op <= SG_OP_ROUND ? SG_OK : SG_DOMAIN;
    }
}

static bool is_true(sg_value value) {
    return value.type == SG_TYPE_FLOAT ? value.real != 0 : value.integer != 0;
}

static bool test(sg_op op, const sg_value *operands) {
    if (op == SG_OP_NOT) {
        return !is_true(operands[0]);
    }
    sg_order order = sg_real_compare(operands[0], operands[1]);
    switch (op) {
    case SG_OP_EQ:
        return order == SG_SAME;
    case SG_OP_NE:
        return order != SG_SAME;
    case SG_OP_LT:
        return order == SG_LESS;
    case SG_OP_LE:
        return order == SG_LESS || order == SG_SAME;
    case SG_OP_GT:
        return order == SG_GREATER;
    case SG_OP_GE:
        return order == SG_GREATER || order == SG_SAME;
    case SG_OP_AND:
        return is_true(operands[0]) && is_true(operands[1]);
    default:
        return is_true(operands[0]) || is_true(operands[1]);
    }
}

sg_status sg_value_apply(sg_op op, const sg_value *operands, sg_value *result) {
    if (op == SG_OP_ITE) {
        *result = operands[is_true(operands[0]) ? 1 : 2];
        return SG_OK;
    }
    sg_value last = operands[sg_op_arity(op) == 2];
    sg_type types[] = {operands[0].type, last.type};
    sg_value value = {.type = sg_op_result_type(op, types)};
    if (op >= SG_OP_EQ && op <= SG_OP_NOT) {
        value.integer = test(op, operands);
    } else if (value.type == SG_TYPE_FLOAT) {
        SG_TRY(sg_real_apply(op, operands, &value.real));
    } else if (last.type == SG_TYPE_FLOAT) {
        SG_TRY(sg_real_to_int(op, last.real, &value.integer));
    } else {
        SG_TRY(apply_to_ints(op, operands[0].integer, last.integer, &value.integer));
    }
    *result = value;
    return SG_OK;
}
