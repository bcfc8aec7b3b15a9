/* Python's operators on expressions of any type: a polynomial or a condition where one is exact,
 * and otherwise an opaque node. */
#include "expr/intern.h"

enum { LARGEST_EXPANDED_POWER = 16, LARGEST_SHIFT = 126, LARGEST_POWER_OF_TEN = 38 };

static sg_type type_of(const sg_arena *arena, sg_expr e) {
    return sg_expr_node(arena, e)->type;
}

static sg_expr intern_opaque(sg_arena *arena, sg_op op, const sg_expr *operands) {
    sg_node key = {.kind = SG_OPAQUE, .op = op, .flags = SG_HAS_OPAQUE, .args = operands};
    key.count = sg_op_arity(op) == 1 ? 1 : 2;
    sg_type types[3] = {0};
    for (uint32_t i = 0; i < key.count; i++) {
        if (operands[i] == SG_NONE) {
            return SG_NONE;
        }
        types[i] = type_of(arena, operands[i]);
    }
    key.type = sg_op_result_type(op, types);
    return sg_arena_intern(arena, &key);
}

static sg_expr power(sg_arena *arena, const sg_expr *operands) {
    sg_int exponent;
    if (!sg_expr_as_int(arena, operands[1], &exponent) || exponent > LARGEST_EXPANDED_POWER) {
        return intern_opaque(arena, SG_OP_POW, operands);
    }
    if (exponent < 0) {
        return sg_expr_fail(arena, SG_DOMAIN);
    }
    sg_expr result = SG_ONE;
    for (; exponent > 0; exponent--) {
        result = sg_expr_mul(arena, result, operands[0]);
    }
    return result;
}

/* x << k == x * 2**k and x >> k == x // 2**k */
static sg_expr shift(sg_arena *arena, sg_op op, const sg_expr *operands) {
    sg_int count;
    if (!sg_expr_as_int(arena, operands[1], &count) || count > LARGEST_SHIFT) {
        return intern_opaque(arena, op, operands);
    }
    if (count < 0) {
        return sg_expr_fail(arena, SG_DOMAIN);
    }
    sg_expr scale = sg_expr_int(arena, (sg_int)1 << (int)count);
    return op == SG_OP_LSHIFT ? sg_expr_mul(arena, operands[0], scale)
                              : sg_expr_floordiv(arena, operands[0], scale);
}

/* x & (2**k - 1) == x % 2**k and x & -2**k == x - x % 2**k */
static sg_expr bit_and(sg_arena *arena, const sg_expr *operands) {
    for (int side = 0; side < 2; side++) {
        sg_int mask;
        if (!sg_expr_as_int(arena, operands[side], &mask)) {
            continue;
        }
        sg_int low_bits = mask < 0 ? ~mask : mask;
        if (low_bits < SG_INT_MAX && (low_bits & (low_bits + 1)) == 0) {
            sg_expr x = operands[1 - side];
            sg_expr low = sg_expr_mod(arena, x, sg_expr_int(arena, low_bits + 1));
            return mask < 0 ? sg_expr_sub(arena, x, low) : low;
        }
    }
    return intern_opaque(arena, SG_OP_BITAND, operands);
}

/* To the nearest multiple of u, ties to even, is (n + u/2 - 1 + (n//u) % 2)//u*u. */
static sg_expr round_integer(sg_arena *arena, sg_expr n, sg_expr places) {
    sg_int digits;
    if (!sg_expr_as_int(arena, places, &digits)) {
        return sg_expr_fail(arena, SG_DOMAIN);
    }
    if (digits >= 0 || digits < -LARGEST_POWER_OF_TEN) {
        return digits >= 0 ? n : sg_expr_fail(arena, SG_OVERFLOW);
    }
    sg_int u = 1;
    for (; digits < 0; digits++) {
        u *= 10;
    }
    sg_expr unit = sg_expr_int(arena, u);
    sg_expr units = sg_expr_floordiv(arena, n, unit);
    sg_expr odd = sg_expr_mod(arena, units, sg_expr_int(arena, 2));
    sg_expr raised = sg_expr_affine(arena, 1, sg_expr_add(arena, n, odd), u / 2 - 1);
    return sg_expr_mul(arena, sg_expr_floordiv(arena, raised, unit), unit);
}

static sg_expr apply_to_ints(sg_arena *arena, sg_op op, const sg_expr *operands) {
    sg_expr a = operands[0];
    switch (op) {
    case SG_OP_ADD:
        return sg_expr_add(arena, a, operands[1]);
    case SG_OP_SUB:
        return sg_expr_sub(arena, a, operands[1]);
    case SG_OP_MUL:
        return sg_expr_mul(arena, a, operands[1]);
    case SG_OP_FLOORDIV:
        return sg_expr_floordiv(arena, a, operands[1]);
    case SG_OP_MOD:
        return sg_expr_mod(arena, a, operands[1]);
    case SG_OP_POW:
        return power(arena, operands);
    case SG_OP_LSHIFT:
    case SG_OP_RSHIFT:
        return shift(arena, op, operands);
    case SG_OP_BITAND:
        return bit_and(arena, operands);
    case SG_OP_MIN:
        return sg_expr_min(arena, operands, 2);
    case SG_OP_MAX:
        return sg_expr_max(arena, operands, 2);
    case SG_OP_ROUND_DIGITS:
        return round_integer(arena, a, operands[1]);
    case SG_OP_EQ:
    case SG_OP_NE:
    case SG_OP_LT:
    case SG_OP_LE:
    case SG_OP_GT:
    case SG_OP_GE:
        return sg_expr_compare(arena, op, a, operands[1]);
    case SG_OP_NOT:
        return sg_expr_relation(arena, SG_EQ, a);
    case SG_OP_NEG:
        return sg_expr_neg(arena, a);
    case SG_OP_ABS:
        return sg_expr_max(arena, (sg_expr[]){a, sg_expr_neg(arena, a)}, 2);
    case SG_OP_FLOOR:
    case SG_OP_CEIL:
    case SG_OP_TRUNC:
    case SG_OP_ROUND:
        return a;
    default:
        return intern_opaque(arena, op, operands);
    }
}

/* One form for a < b and b > a: a constant goes on the right, and otherwise the lesser goes left.
 */
static sg_expr order_floats(sg_arena *arena, sg_op op, const sg_expr *operands) {
    static const sg_op MIRRORED[] = {[SG_OP_EQ] = SG_OP_EQ,
                                     [SG_OP_LT] = SG_OP_GT,
                                     [SG_OP_LE] = SG_OP_GE,
                                     [SG_OP_GT] = SG_OP_LT,
                                     [SG_OP_GE] = SG_OP_LE};
    sg_value constant;
    bool swap = sg_expr_as_value(arena, operands[0], &constant) ||
                (op >= SG_OP_GT && !sg_expr_as_value(arena, operands[1], &constant));
    return swap ? intern_opaque(arena, MIRRORED[op], (sg_expr[]){operands[1], operands[0]})
                : intern_opaque(arena, op, operands);
}

static sg_expr as_float(sg_arena *arena, sg_expr e) {
    return sg_expr_apply(arena, SG_OP_FLOAT, (sg_expr[]){e, e});
}

static sg_expr apply_to_floats(sg_arena *arena, sg_op op, const sg_expr *operands) {
    switch (op) {
    case SG_OP_FLOAT:
        return operands[0];
    case SG_OP_MIN:
    case SG_OP_MAX: {
        sg_expr first = as_float(arena, operands[0]);
        return intern_opaque(arena, op, (sg_expr[]){first, as_float(arena, operands[1])});
    }
    case SG_OP_EQ:
    case SG_OP_LT:
    case SG_OP_LE:
    case SG_OP_GT:
    case SG_OP_GE:
        return order_floats(arena, op, operands);
    case SG_OP_NE:
        return sg_expr_not(arena, order_floats(arena, SG_OP_EQ, operands));
    case SG_OP_NOT:
        return intern_opaque(arena, SG_OP_EQ, (sg_expr[]){operands[0], SG_ZERO});
    default:
        return intern_opaque(arena, op, operands);
    }
}

/* False if `op` takes conditions as numbers. */
static bool apply_to_conditions(sg_arena *arena, sg_op op, const sg_expr *operands,
                                sg_expr *result) {
    switch (op) {
    case SG_OP_AND:
    case SG_OP_BITAND:
    case SG_OP_MIN:
        *result = sg_expr_junction(arena, SG_AND, operands, 2);
        return true;
    case SG_OP_OR:
    case SG_OP_BITOR:
    case SG_OP_MAX:
        *result = sg_expr_junction(arena, SG_OR, operands, 2);
        return true;
    case SG_OP_EQ:
        *result = sg_expr_ite(arena, operands[0], operands[1], sg_expr_not(arena, operands[1]));
        return true;
    case SG_OP_NE:
    case SG_OP_BITXOR:
        *result = sg_expr_ite(arena, operands[0], sg_expr_not(arena, operands[1]), operands[1]);
        return true;
    case SG_OP_NOT:
        *result = sg_expr_not(arena, operands[0]);
        return true;
    default:
        return false;
    }
}

static sg_expr fold(sg_arena *arena, sg_op op, const sg_value *values) {
    sg_value result;
    sg_status status = sg_value_apply(op, values, &result);
    return status == SG_OK ? sg_expr_constant(arena, result) : sg_expr_fail(arena, status);
}

static sg_expr as_number(sg_arena *arena, sg_expr e) {
    return type_of(arena, e) == SG_TYPE_BOOL ? sg_expr_ite(arena, e, SG_ONE, SG_ZERO) : e;
}

/* An operation of one operand is given it twice. */
static sg_expr apply_to_pair(sg_arena *arena, sg_op op, sg_expr a, sg_expr b) {
    if (a == SG_NONE || b == SG_NONE) {
        return SG_NONE;
    }
    bool any_float = type_of(arena, a) == SG_TYPE_FLOAT || type_of(arena, b) == SG_TYPE_FLOAT;
    sg_value values[2];
    if (sg_expr_as_value(arena, a, &values[0]) && sg_expr_as_value(arena, b, &values[1]) &&
        (any_float || op != SG_OP_ROUND_DIGITS)) {
        return fold(arena, op, values);
    }
    sg_expr result;
    if (type_of(arena, a) == SG_TYPE_BOOL && type_of(arena, b) == SG_TYPE_BOOL &&
        apply_to_conditions(arena, op, (sg_expr[]){a, b}, &result)) {
        return result;
    }
    sg_expr numbers[2];
    numbers[0] = as_number(arena, a);
    numbers[1] = as_number(arena, b);
    return any_float ? apply_to_floats(arena, op, numbers) : apply_to_ints(arena, op, numbers);
}

sg_expr sg_expr_apply(sg_arena *arena, sg_op op, const sg_expr *operands) {
    if (op == SG_OP_ITE) {
        return sg_expr_ite(arena, operands[0], operands[1], operands[2]);
    }
    return apply_to_pair(arena, op, operands[0], operands[sg_op_arity(op) == 2]);
}

static sg_expr rebuild_poly(sg_arena *arena, const sg_node *node, const sg_expr *args) {
    sg_sum sum;
    sg_sum_init(&sum, arena);
    sum.constant = node->constant;
    for (uint32_t i = 0; i < node->count; i++) {
        sg_sum_add(&sum, node->coefficients[i], args[i]);
    }
    return sg_sum_finish(&sum);
}

static sg_expr multiply_all(sg_arena *arena, const sg_expr *args, uint32_t count) {
    sg_expr product = args[0];
    for (uint32_t i = 1; i < count; i++) {
        product = sg_expr_mul(arena, product, args[i]);
    }
    return product;
}

sg_expr sg_expr_rebuild(sg_arena *arena, sg_expr e, const sg_expr *args) {
    const sg_node *node = sg_expr_node(arena, e);
    uint32_t unchanged = 0;
    while (unchanged < node->count && args[unchanged] == node->args[unchanged]) {
        unchanged++;
    }
    return unchanged == node->count ? e : sg_expr_build_like(arena, node, args);
}

sg_expr sg_expr_build_like(sg_arena *arena, const sg_node *node, const sg_expr *args) {
    switch (node->kind) {
    case SG_REAL:
        return sg_expr_constant(arena, sg_value_float(node->real));
    case SG_BOOL:
        return node->self;
    case SG_POLY:
        return rebuild_poly(arena, node, args);
    case SG_PRODUCT:
        return multiply_all(arena, args, node->count);
    case SG_FLOORDIV:
        return sg_expr_floordiv(arena, args[0], args[1]);
    case SG_MAX:
        return sg_expr_max(arena, args, node->count);
    case SG_ITE:
        return sg_expr_ite(arena, args[0], args[1], args[2]);
    case SG_OPAQUE:
        return sg_expr_apply(arena, node->op, args);
    case SG_AND:
    case SG_OR:
        return sg_expr_junction(arena, node->kind, args, node->count);
    case SG_NOT:
        return sg_expr_not(arena, args[0]);
    default:
        return sg_expr_relation(arena, node->kind, args[0]);
    }
}
