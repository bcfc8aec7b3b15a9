/* Operations that need the facts: those that can fail, and those that bounds can make exact. */
#include "env/env.h"

#include <math.h>

enum { SIGN_ANALYSIS_DEPTH = 8 };

static sg_type type_of(const sg_env *env, sg_expr e) {
    return sg_expr_node(&env->arena, e)->type;
}

static sg_expr apply2(sg_env *env, sg_op op, sg_expr a, sg_expr b) {
    return sg_expr_apply(&env->arena, op, (sg_expr[]){a, b});
}

static sg_status require(sg_env *env, sg_expr condition, sg_status otherwise) {
    sg_check_mode mode = {SG_RECORD_REQUIREMENT, .never_defer_hinted = true, .guard_failure = true};
    sg_answer answer;
    SG_TRY(sg_env_check(env, condition, mode, &answer));
    return answer == SG_ANSWER_TRUE ? SG_OK : otherwise;
}

/* Bounds on a number that is never negative; `low` is negative if that cannot be shown. */
typedef struct {
    double low, high;
} magnitude;

static magnitude combine_magnitudes(sg_op op, magnitude a, magnitude b) {
    switch (op) {
    case SG_OP_FLOAT:
        return a;
    case SG_OP_SQRT:
        return (magnitude){sqrt(a.low), sqrt(a.high)};
    case SG_OP_ADD:
        return (magnitude){a.low + b.low, a.high + b.high};
    case SG_OP_MUL:
        return (magnitude){a.low * b.low, a.high * b.high};
    case SG_OP_TRUEDIV:
        return (magnitude){a.low / b.high, a.high / b.low};
    case SG_OP_POW:
        return (magnitude){fmin(pow(a.low, b.low), pow(a.low, b.high)),
                           fmax(pow(a.high, b.low), pow(a.high, b.high))};
    default:
        return (magnitude){-1, -1};
    }
}

/* The solver knows nothing of floats, so this spares 1/sqrt(n) a guard that always holds. */
static sg_status find_magnitude(sg_env *env, sg_expr e, int depth, magnitude *bounds) {
    const sg_node *node = sg_expr_node(&env->arena, e);
    *bounds = (magnitude){-1, -1};
    if (node->kind == SG_REAL) {
        *bounds = (magnitude){node->real, node->real};
    } else if (node->type == SG_TYPE_INT) {
        sg_range range;
        SG_TRY(sg_solver_interval(env->solver, e, &range));
        bounds->low = range.has_low ? (double)range.low : -1;
        bounds->high = (double)(range.has_high ? range.high : SG_INT_MAX);
    } else if (node->kind == SG_OPAQUE && depth < SIGN_ANALYSIS_DEPTH) {
        magnitude a;
        magnitude b = {0, 0};
        SG_TRY(find_magnitude(env, node->args[0], depth + 1, &a));
        if (node->count == 2) {
            SG_TRY(find_magnitude(env, node->args[1], depth + 1, &b));
        }
        if (a.low >= 0 && b.low >= 0) {
            *bounds = combine_magnitudes(node->op, a, b);
        }
    }
    return SG_OK;
}

/* The condition `e op 0`, for an `op` of ==, < or <=. */
static sg_expr compare_to_zero(sg_env *env, sg_op op, sg_expr e) {
    if (type_of(env, e) == SG_TYPE_FLOAT) {
        magnitude bounds;
        sg_status status = find_magnitude(env, e, 0, &bounds);
        if (status != SG_OK) {
            return sg_expr_fail(&env->arena, status);
        }
        if (op == SG_OP_LT ? bounds.low >= 0 : bounds.low > 0x1p-1000) {
            return SG_FALSE;
        }
    }
    return apply2(env, op, e, SG_ZERO);
}

static sg_status forbid(sg_env *env, sg_expr condition, sg_status otherwise) {
    return require(env, sg_expr_not(&env->arena, condition), otherwise);
}

/* Zero has no negative power, and a fractional power of a negative number is complex. */
static sg_status require_real_power(sg_env *env, sg_expr base, sg_expr exponent) {
    sg_expr is_zero = compare_to_zero(env, SG_OP_EQ, base);
    sg_expr inverts = compare_to_zero(env, SG_OP_LT, exponent);
    SG_TRY(forbid(env, sg_expr_and(&env->arena, is_zero, inverts), SG_ZERO_DIVISION));
    if (type_of(env, exponent) != SG_TYPE_FLOAT) {
        return SG_OK;
    }
    sg_expr is_fraction = apply2(env, SG_OP_GT, apply2(env, SG_OP_MOD, exponent, SG_ONE), SG_ZERO);
    sg_expr is_negative = compare_to_zero(env, SG_OP_LT, base);
    return forbid(env, sg_expr_and(&env->arena, is_negative, is_fraction), SG_DOMAIN);
}

/* The power of two ints is an int or a float, by the sign of the exponent. */
static sg_status prepare_power(sg_env *env, sg_expr *operands) {
    if (type_of(env, operands[0]) == SG_TYPE_FLOAT || type_of(env, operands[1]) == SG_TYPE_FLOAT) {
        return require_real_power(env, operands[0], operands[1]);
    }
    sg_expr is_integral = apply2(env, SG_OP_GE, operands[1], SG_ZERO);
    sg_answer answer;
    SG_TRY(sg_env_branch(env, is_integral, &answer));
    if (answer != SG_ANSWER_FALSE) {
        return answer == SG_ANSWER_TRUE ? SG_OK : require(env, is_integral, SG_DOMAIN);
    }
    SG_TRY(require_real_power(env, operands[0], operands[1]));
    operands[0] = sg_expr_apply(&env->arena, SG_OP_FLOAT, operands);
    return SG_OK;
}

static sg_status fix_value(sg_env *env, sg_expr *e) {
    sg_value value;
    sg_answer answer;
    SG_TRY(sg_env_specialize(env, *e, &value, &answer));
    SG_TRY(answer == SG_ANSWER_TRUE ? SG_OK : SG_NO_VALUE);
    *e = sg_expr_constant(&env->arena, value);
    return SG_OK;
}

/* Requires what `op` needs, and converts the operands as Python would. */
static sg_status prepare(sg_env *env, sg_op op, sg_expr *operands) {
    switch (op) {
    case SG_OP_FLOORDIV:
    case SG_OP_MOD:
    case SG_OP_TRUEDIV:
        return forbid(env, compare_to_zero(env, SG_OP_EQ, operands[1]), SG_ZERO_DIVISION);
    case SG_OP_POW:
        return prepare_power(env, operands);
    case SG_OP_LSHIFT:
    case SG_OP_RSHIFT:
        return forbid(env, compare_to_zero(env, SG_OP_LT, operands[1]), SG_DOMAIN);
    case SG_OP_SQRT:
        return forbid(env, compare_to_zero(env, SG_OP_LT, operands[0]), SG_DOMAIN);
    case SG_OP_LOG:
    case SG_OP_LOG2:
    case SG_OP_LOG10:
        return forbid(env, compare_to_zero(env, SG_OP_LE, operands[0]), SG_DOMAIN);
    case SG_OP_ROUND_DIGITS:
        return type_of(env, operands[0]) == SG_TYPE_FLOAT ? SG_OK : fix_value(env, &operands[1]);
    default:
        return SG_OK;
    }
}

/* floor(a/b) == a//b where |a| < 2**53: a quotient that is no integer is at least 1/|b| from one,
 * and rounding moves it by less. Leaves `result` alone if the bounds do not show that. */
static sg_status round_quotient(sg_env *env, sg_op op, sg_expr quotient, sg_expr *result) {
    sg_arena *arena = &env->arena;
    const sg_node *node = sg_expr_node(arena, quotient);
    if (node->kind != SG_OPAQUE || node->op != SG_OP_TRUEDIV ||
        type_of(env, node->args[0]) != SG_TYPE_INT || type_of(env, node->args[1]) != SG_TYPE_INT) {
        return SG_OK;
    }
    const sg_int exact = (sg_int)1 << 53;
    sg_range a;
    sg_range b;
    SG_TRY(sg_solver_interval(env->solver, node->args[0], &a));
    SG_TRY(sg_solver_interval(env->solver, node->args[1], &b));
    if (!a.has_low || !a.has_high || a.low <= -exact || a.high >= exact ||
        (op == SG_OP_TRUNC && (a.low < 0 || !b.has_low || b.low < 0))) {
        return SG_OK;
    }
    int sign = op == SG_OP_CEIL ? -1 : 1;
    sg_expr dividend = sg_expr_affine(arena, sign, node->args[0], 0);
    *result = sg_expr_affine(arena, sign, sg_expr_floordiv(arena, dividend, node->args[1]), 0);
    return sg_expr_status(arena, *result);
}

sg_status sg_env_apply(sg_env *env, sg_op op, const sg_expr *operands, sg_expr *result) {
    sg_expr prepared[3] = {SG_NONE};
    for (uint32_t i = 0; i < sg_op_arity(op); i++) {
        SG_TRY(sg_expr_status(&env->arena, operands[i]));
        prepared[i] = operands[i];
    }
    SG_TRY(prepare(env, op, prepared));
    *result = SG_NONE;
    if (op == SG_OP_FLOOR || op == SG_OP_CEIL || op == SG_OP_TRUNC) {
        SG_TRY(round_quotient(env, op, prepared[0], result));
    }
    if (*result == SG_NONE) {
        *result = sg_expr_apply(&env->arena, op, prepared);
    }
    return sg_expr_status(&env->arena, *result);
}
