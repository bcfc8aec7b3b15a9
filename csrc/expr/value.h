/* Python's operations on plain ints, bools and floats. */
#ifndef SG_EXPR_VALUE_H
#define SG_EXPR_VALUE_H

#include "expr/base.h"
#include "expr/integer.h"

typedef enum { SG_TYPE_INT, SG_TYPE_BOOL, SG_TYPE_FLOAT } sg_type;

typedef struct {
    sg_type type;
    union {
        sg_int integer; /* 0 or 1 for a bool */
        double real;
    };
} sg_value;

typedef enum {
    SG_OP_CONST, /* these two are only the leaves of a view */
    SG_OP_SYMBOL,
    SG_OP_ITE, /* condition, then, else */
    /* Two operands. */
    SG_OP_ADD,
    SG_OP_SUB,
    SG_OP_MUL,
    SG_OP_FLOORDIV,
    SG_OP_MOD,
    SG_OP_TRUEDIV,
    SG_OP_POW, /* of two ints, SG_DOMAIN for a negative exponent */
    SG_OP_LSHIFT,
    SG_OP_RSHIFT,
    SG_OP_BITAND,
    SG_OP_BITOR,
    SG_OP_BITXOR,
    SG_OP_MIN, /* the operands have one type */
    SG_OP_MAX,
    SG_OP_ROUND_DIGITS, /* round(float, int) */
    SG_OP_COPYSIGN,
    SG_OP_EQ,
    SG_OP_NE,
    SG_OP_LT,
    SG_OP_LE,
    SG_OP_GT,
    SG_OP_GE,
    SG_OP_AND, /* of bools */
    SG_OP_OR,
    /* One operand. */
    SG_OP_NOT,
    SG_OP_NEG,
    SG_OP_ABS,
    SG_OP_FLOAT,
    SG_OP_FLOOR,
    SG_OP_CEIL,
    SG_OP_TRUNC,
    SG_OP_ROUND,
    SG_OP_BIT_LENGTH,
    SG_OP_SQRT,
    SG_OP_EXP,
    SG_OP_LOG,
    SG_OP_LOG2,
    SG_OP_LOG10,
    SG_OP_SIN,
    SG_OP_COS,
    SG_OP_TAN,
    SG_OP_ASIN,
    SG_OP_ACOS,
    SG_OP_ATAN,
    SG_OP_SINH,
    SG_OP_COSH,
    SG_OP_TANH,
    SG_OP_COUNT,
} sg_op;

/* The key in shapeguard.symbols.OPERATORS. */
const char *sg_op_name(sg_op op);

sg_type sg_op_result_type(sg_op op, const sg_type *operands);

/* Exactly Python's result, or the status for what it raises, or SG_OVERFLOW. Allocates nothing. */
sg_status sg_value_apply(sg_op op, const sg_value *operands, sg_value *result);

static inline uint32_t sg_op_arity(sg_op op) {
    return op < SG_OP_ITE ? 0 : op == SG_OP_ITE ? 3 : op < SG_OP_NOT ? 2 : 1;
}

static inline sg_value sg_value_int(sg_int integer) {
    return (sg_value){.type = SG_TYPE_INT, .integer = integer};
}

static inline sg_value sg_value_bool(bool truth) {
    return (sg_value){.type = SG_TYPE_BOOL, .integer = truth};
}

static inline sg_value sg_value_float(double real) {
    return (sg_value){.type = SG_TYPE_FLOAT, .real = real};
}

#endif
