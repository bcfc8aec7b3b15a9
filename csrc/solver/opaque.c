#include "solver/opaque.h"

#include <float.h>
#include <math.h>

#include "solver/interval.h"

/* Integers of smaller magnitude are floats exactly. */
#define EXACT_INTEGERS ((sg_span){1 - ((sg_int)1 << 53), ((sg_int)1 << 53) - 1})

/* Float expressions are followed this deep: they are not remembered, and they may share. */
enum { MAX_REAL_DEPTH = 8 };
enum { MAX_BINARY_PLACES = 16 };
/* The C library does not round powers and logarithms correctly, but is well within this. */
enum { LIBRARY_ERROR_IN_ULPS = 16 };

/* The range of a number as a float. NaN at both ends if it may be anything, NaN included. */
typedef struct {
    double low, high;
} real_range;

static const real_range ANY_REAL = {NAN, NAN};

static bool is_known(real_range range) {
    return !isnan(range.low) && !isnan(range.high);
}

static bool is_finite(real_range range) {
    return isfinite(range.low) && isfinite(range.high);
}

static bool holds_zero(real_range range) {
    return range.low <= 0 && range.high >= 0;
}

/* Rounding is monotonic, so an operation that is monotonic in each operand peaks at a corner. */
static real_range over_corners(sg_op op, real_range a, real_range b) {
    real_range range = {INFINITY, -INFINITY};
    for (unsigned corner = 0; corner < 4; corner++) {
        sg_value operands[] = {sg_value_float(corner & 1 ? a.high : a.low),
                               sg_value_float(corner & 2 ? b.high : b.low)};
        sg_value value;
        if (sg_value_apply(op, operands, &value) != SG_OK || isnan(value.real)) {
            return ANY_REAL;
        }
        range = (real_range){fmin(range.low, value.real), fmax(range.high, value.real)};
    }
    return range;
}

static real_range range_of_integer(sg_solver *solver, sg_expr e) {
    sg_span span = sg_interval_of(solver, e);
    return (real_range){sg_span_has_low(span) ? (double)span.low : -DBL_MAX,
                        sg_span_has_high(span) ? (double)span.high : DBL_MAX};
}

/* Two ints divide exactly and round once, however large: in floats that may be off by a little. */
static real_range widen_quotient(sg_solver *solver, const sg_node *node, real_range range) {
    bool exact = true;
    for (uint32_t i = 0; i < 2; i++) {
        if (sg_state_node(solver, node->args[i])->type == SG_TYPE_FLOAT) {
            return range;
        }
        exact &= sg_span_within(sg_interval_of(solver, node->args[i]), EXACT_INTEGERS);
    }
    sg_span top = sg_interval_of(solver, node->args[0]);
    sg_span bottom = sg_interval_of(solver, node->args[1]);
    if (exact) {
        return range;
    }
    if (top.low < 0 || bottom.low < 1) {
        return ANY_REAL;
    }
    bool exact_low = top.low <= EXACT_INTEGERS.high && bottom.high <= EXACT_INTEGERS.high;
    return (real_range){exact_low ? range.low : 0, DBL_MAX};
}

/* Of a power, an exponential or a logarithm. None of them errs across 0, nor a power across 1. */
static real_range range_of_library_function(sg_op op, real_range a, real_range b) {
    real_range range = op == SG_OP_EXP || a.low >= 0 ? over_corners(op, a, b) : ANY_REAL;
    if (!is_known(range)) {
        return ANY_REAL;
    }
    double least = op == SG_OP_POW && a.low >= 1 && b.low >= 0 ? 1 : range.low >= 0 ? 0 : -INFINITY;
    for (int i = 0; i < LIBRARY_ERROR_IN_ULPS; i++) {
        range = (real_range){nextafter(range.low, least), nextafter(range.high, INFINITY)};
    }
    /* Python takes the logarithm of an int that no float can hold. */
    range.high = op != SG_OP_POW && a.high == DBL_MAX ? INFINITY : range.high;
    return range;
}

static real_range range_of(sg_solver *solver, sg_expr e, uint32_t depth) {
    const sg_node *node = sg_state_node(solver, e);
    if (node->type == SG_TYPE_INT) {
        return range_of_integer(solver, e);
    }
    if (node->kind == SG_REAL) {
        return (real_range){node->real, node->real};
    }
    if (node->kind != SG_OPAQUE || depth == MAX_REAL_DEPTH) {
        return ANY_REAL;
    }
    real_range a = range_of(solver, node->args[0], depth + 1);
    real_range b = node->count == 1 ? a : range_of(solver, node->args[1], depth + 1);
    if (!is_known(a) || !is_known(b)) {
        return ANY_REAL;
    }
    switch (node->op) {
    case SG_OP_MUL: /* infinity times zero is NaN */
        if ((holds_zero(a) && !is_finite(b)) || (holds_zero(b) && !is_finite(a))) {
            return ANY_REAL;
        }
        return over_corners(node->op, a, b);
    case SG_OP_TRUEDIV:
        return holds_zero(b) ? ANY_REAL
                             : widen_quotient(solver, node, over_corners(node->op, a, b));
    case SG_OP_FLOAT:
    case SG_OP_NEG:
    case SG_OP_ADD:
    case SG_OP_SUB:
    case SG_OP_MIN:
    case SG_OP_MAX:
    case SG_OP_SQRT:
        return over_corners(node->op, a, b);
    case SG_OP_POW:
    case SG_OP_EXP:
    case SG_OP_LOG:
    case SG_OP_LOG2:
    case SG_OP_LOG10:
        return range_of_library_function(node->op, a, b);
    default:
        return ANY_REAL;
    }
}

/* `op` of one or two values, or `otherwise` where it has no integer result. */
static sg_int apply_or(sg_op op, sg_value a, sg_value b, sg_int otherwise) {
    sg_value result;
    return sg_value_apply(op, (sg_value[]){a, b}, &result) == SG_OK ? result.integer : otherwise;
}

static sg_span span_of_rounding(sg_solver *solver, const sg_node *node) {
    real_range range = range_of(solver, node->args[0], 0);
    sg_value low = sg_value_float(range.low);
    sg_value high = sg_value_float(range.high);
    return (sg_span){apply_or(node->op, low, low, -SG_INFINITY),
                     apply_or(node->op, high, high, SG_INFINITY)};
}

/* Of an operation that rises with both operands over `a` and `b`, and is never negative. */
static sg_span rising(sg_op op, sg_span a, sg_span b) {
    sg_span span = {apply_or(op, sg_value_int(a.low), sg_value_int(b.low), 0), SG_INFINITY};
    if (sg_span_has_high(a) && sg_span_has_high(b)) {
        span.high = apply_or(op, sg_value_int(a.high), sg_value_int(b.high), SG_INFINITY);
    }
    return span;
}

sg_span sg_opaque_span(sg_solver *solver, const sg_node *node) {
    if (sg_state_node(solver, node->args[0])->type == SG_TYPE_FLOAT) {
        return span_of_rounding(solver, node);
    }
    sg_span a = sg_interval_of(solver, node->args[0]);
    sg_span b = sg_interval_of(solver, node->args[node->count - 1]);
    if (a.low < 0 || b.low < 0) {
        return node->op == SG_OP_BIT_LENGTH ? sg_span_at_least(0) : SG_ALL_INTEGERS;
    }
    switch (node->op) {
    case SG_OP_POW: /* 0**0 is more than 0**1 */
        return a.low > 0 ? rising(node->op, a, b) : sg_span_at_least(0);
    case SG_OP_LSHIFT:
    case SG_OP_BIT_LENGTH:
        return rising(node->op, a, b);
    case SG_OP_RSHIFT:
        return (sg_span){0, a.high};
    case SG_OP_BITAND:
        return (sg_span){0, sg_span_meet(a, b).high};
    case SG_OP_BITOR:
        return (sg_span){sg_span_meet(a, b).low, sg_span_add(a, b).high};
    case SG_OP_BITXOR:
        return (sg_span){0, sg_span_add(a, b).high};
    default:
        return SG_ALL_INTEGERS;
    }
}

sg_expr sg_opaque_below_next_power(sg_solver *solver, const sg_node *node) {
    sg_int base;
    if (node->kind != SG_OPAQUE || node->type != SG_TYPE_INT ||
        (node->op != SG_OP_POW && node->op != SG_OP_LSHIFT) ||
        !sg_expr_as_int(solver->arena, node->args[0], &base) ||
        base != (node->op == SG_OP_POW ? 2 : 1)) {
        return SG_NONE;
    }
    const sg_node *exponent = sg_state_node(solver, node->args[1]);
    return exponent->kind == SG_OPAQUE && exponent->op == SG_OP_BIT_LENGTH ? exponent->args[0]
                                                                           : SG_NONE;
}

static bool is_exact(sg_solver *solver, sg_expr integer) {
    return sg_span_within(sg_interval_of(solver, integer), EXACT_INTEGERS);
}

/* A number as top/bottom, both integers; `top` is SG_NONE if it is not known to be one. */
typedef struct {
    sg_expr top, bottom;
} ratio;

/* An int that converts exactly, or a float constant with few binary places. */
static ratio exact_operand(sg_solver *solver, sg_expr e) {
    const sg_node *node = sg_state_node(solver, e);
    if (node->kind == SG_OPAQUE && node->op == SG_OP_FLOAT) {
        node = sg_state_node(solver, node->args[0]);
    }
    if (node->type == SG_TYPE_INT && is_exact(solver, node->self)) {
        return (ratio){node->self, SG_ONE};
    }
    for (int places = 0; node->kind == SG_REAL && places <= MAX_BINARY_PLACES; places++) {
        double scaled = ldexp(node->real, places);
        if (fabs(scaled) <= (double)EXACT_INTEGERS.high && scaled == floor(scaled)) {
            return (ratio){sg_expr_int(solver->arena, (sg_int)scaled),
                           sg_expr_int(solver->arena, (sg_int)1 << places)};
        }
    }
    return (ratio){SG_NONE, SG_NONE};
}

/* The ratio that the float `real` is the correctly rounded value of. */
static ratio before_rounding(sg_solver *solver, const sg_node *real) {
    if (real->kind != SG_OPAQUE || (real->op != SG_OP_MUL && real->op != SG_OP_TRUEDIV)) {
        return exact_operand(solver, real->self);
    }
    ratio a = exact_operand(solver, real->args[0]);
    ratio b = exact_operand(solver, real->args[1]);
    if (a.top == SG_NONE || b.top == SG_NONE) {
        return (ratio){SG_NONE, SG_NONE};
    }
    b = real->op == SG_OP_MUL ? b : (ratio){b.bottom, b.top};
    sg_expr top = sg_expr_mul(solver->arena, a.top, b.top);
    return (ratio){top, sg_expr_mul(solver->arena, a.bottom, b.bottom)};
}

static bool leaves_room_to_round_twice(sg_solver *solver, sg_expr integer) {
    return sg_span_within(sg_span_scale(sg_interval_of(solver, integer), 4), EXACT_INTEGERS);
}

/* As before_rounding, but also for a/b + c with an exact c. That rounds twice, so its numerators
 * must be smaller. Where the sum is an integer, a/b has few binary places and nothing rounds. */
static ratio before_offset(sg_solver *solver, const sg_node *real) {
    if (real->kind != SG_OPAQUE || (real->op != SG_OP_ADD && real->op != SG_OP_SUB)) {
        return before_rounding(solver, real);
    }
    sg_arena *arena = solver->arena;
    ratio a = before_rounding(solver, sg_state_node(solver, real->args[0]));
    ratio b = before_rounding(solver, sg_state_node(solver, real->args[1]));
    if (a.top == SG_NONE || b.top == SG_NONE ||
        (exact_operand(solver, real->args[0]).top == SG_NONE &&
         exact_operand(solver, real->args[1]).top == SG_NONE)) {
        return (ratio){SG_NONE, SG_NONE};
    }
    sg_expr left = sg_expr_mul(arena, a.top, b.bottom);
    sg_expr right = sg_expr_mul(arena, b.top, a.bottom);
    if (!leaves_room_to_round_twice(solver, left) || !leaves_room_to_round_twice(solver, right)) {
        return (ratio){SG_NONE, SG_NONE};
    }
    sg_expr top =
        real->op == SG_OP_ADD ? sg_expr_add(arena, left, right) : sg_expr_sub(arena, left, right);
    return (ratio){top, sg_expr_mul(arena, a.bottom, b.bottom)};
}

/* A ratio a/b that is no integer is at least 1/|b| from one, and rounding moves it by less than
 * that while |a| < 2**53. So the float has the floor and the ceiling of the ratio. */
static sg_expr rewrite_rounding(sg_solver *solver, const sg_node *node) {
    sg_arena *arena = solver->arena;
    ratio exact = before_offset(solver, sg_state_node(solver, node->args[0]));
    if (exact.top == SG_NONE || !is_exact(solver, exact.top)) {
        return node->self;
    }
    if (node->op == SG_OP_CEIL) {
        return sg_expr_neg(arena,
                           sg_expr_floordiv(arena, sg_expr_neg(arena, exact.top), exact.bottom));
    }
    bool is_floor = node->op == SG_OP_FLOOR || exact.bottom == SG_ONE ||
                    (node->op == SG_OP_TRUNC && sg_interval_of(solver, exact.top).low >= 0 &&
                     sg_interval_of(solver, exact.bottom).low >= 0);
    return is_floor ? sg_expr_floordiv(arena, exact.top, exact.bottom) : node->self;
}

/* Whether a < b is ruled out. An int compares exactly with a float, but its range was rounded, so
 * large ends that are equal prove nothing. */
static bool is_never_below(real_range a, real_range b) {
    return a.low > b.high || (a.low == b.high && fabs(a.low) <= (double)EXACT_INTEGERS.high);
}

/* Decides a comparison that comes out the same for each order that the ranges allow. */
static sg_expr rewrite_comparison(sg_solver *solver, const sg_node *node) {
    real_range a = range_of(solver, node->args[0], 0);
    real_range b = range_of(solver, node->args[1], 0);
    if (!is_known(a) || !is_known(b)) {
        return node->self;
    }
    bool is_allowed[] = {!is_never_below(a, b), a.low <= b.high && b.low <= a.high,
                         !is_never_below(b, a)};
    bool can_be[] = {false, false};
    for (int order = 0; order < 3; order++) {
        can_be[apply_or(node->op, sg_value_int(order), sg_value_int(1), 0) != 0] |=
            is_allowed[order];
    }
    return can_be[true] == can_be[false] ? node->self : can_be[true] ? SG_TRUE : SG_FALSE;
}

sg_expr sg_opaque_rewrite(sg_solver *solver, const sg_node *node) {
    if (node->type == SG_TYPE_BOOL && node->count == 2) {
        return rewrite_comparison(solver, node);
    }
    if (node->type == SG_TYPE_INT && sg_state_node(solver, node->args[0])->type == SG_TYPE_FLOAT) {
        return sg_state_built(solver, rewrite_rounding(solver, node), node->self);
    }
    return node->self;
}
