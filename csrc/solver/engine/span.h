/* Interval arithmetic that saturates.
 *
 * A low end of -SG_INFINITY, or a high end of SG_INFINITY, is no bound at all. An end that
 * overflows the other way stays a true, if weak, bound. So every result holds all the values it
 * should. */
#ifndef SG_SOLVER_SPAN_H
#define SG_SOLVER_SPAN_H

#include "expr/integer.h"

#define SG_INFINITY SG_INT_MAX

typedef struct {
    sg_int low, high;
} sg_span;

#define SG_ALL_INTEGERS ((sg_span){-SG_INFINITY, SG_INFINITY})

static inline sg_span sg_span_point(sg_int value) {
    return (sg_span){value, value};
}

static inline sg_span sg_span_at_least(sg_int low) {
    return (sg_span){low, SG_INFINITY};
}

static inline sg_span sg_span_at_most(sg_int high) {
    return (sg_span){-SG_INFINITY, high};
}

static inline bool sg_span_has_low(sg_span a) {
    return a.low != -SG_INFINITY;
}

static inline bool sg_span_has_high(sg_span a) {
    return a.high != SG_INFINITY;
}

static inline bool sg_span_is_empty(sg_span a) {
    return a.low > a.high;
}

static inline bool sg_span_is_point(sg_span a) {
    return a.low == a.high && sg_span_has_low(a) && sg_span_has_high(a);
}

static inline bool sg_span_holds(sg_span a, sg_int value) {
    return a.low <= value && value <= a.high;
}

static inline bool sg_span_within(sg_span inner, sg_span outer) {
    return outer.low <= inner.low && inner.high <= outer.high;
}

/* high - low, or SG_INFINITY. */
static inline sg_int sg_span_width(sg_span a) {
    sg_int width;
    bool finite = sg_span_has_low(a) && sg_span_has_high(a) && sg_int_sub(a.high, a.low, &width);
    return finite ? width : SG_INFINITY;
}

/* The member nearest to `value`. */
static inline sg_int sg_span_clamp(sg_span a, sg_int value) {
    return value < a.low ? a.low : value > a.high ? a.high : value;
}

static inline sg_span sg_span_meet(sg_span a, sg_span b) {
    return (sg_span){a.low > b.low ? a.low : b.low, a.high < b.high ? a.high : b.high};
}

static inline sg_span sg_span_hull(sg_span a, sg_span b) {
    return (sg_span){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

static inline sg_span sg_span_negate(sg_span a) {
    return (sg_span){-a.high, -a.low};
}

static inline sg_int sg_saturating_add(sg_int a, sg_int b) {
    sg_int sum;
    return sg_int_add(a, b, &sum) ? sum : a < 0 ? -SG_INFINITY : SG_INFINITY;
}

static inline sg_int sg_saturating_mul(sg_int a, sg_int b) {
    sg_int product;
    return sg_int_mul(a, b, &product) ? product : (a < 0) != (b < 0) ? -SG_INFINITY : SG_INFINITY;
}

static inline sg_span sg_span_add(sg_span a, sg_span b) {
    return (sg_span){sg_span_has_low(a) && sg_span_has_low(b) ? sg_saturating_add(a.low, b.low)
                                                              : -SG_INFINITY,
                     sg_span_has_high(a) && sg_span_has_high(b) ? sg_saturating_add(a.high, b.high)
                                                                : SG_INFINITY};
}

static inline sg_span sg_span_shift(sg_span a, sg_int offset) {
    return sg_span_add(a, sg_span_point(offset));
}

static inline sg_span sg_span_scale(sg_span a, sg_int factor) {
    if (factor < 0) {
        a = sg_span_negate(a);
        factor = -factor;
    }
    if (factor == 1) {
        return a;
    }
    return (sg_span){sg_saturating_mul(a.low, factor), sg_saturating_mul(a.high, factor)};
}

/* Open where it reaches beyond 2**48. Such ends settle little, and overflow once multiplied. */
sg_span sg_span_without_far_ends(sg_span a);
/* Without `value`, if that is one of the ends. */
sg_span sg_span_without(sg_span a, sg_int value);
sg_span sg_span_multiply(sg_span a, sg_span b);
sg_span sg_span_power(sg_span a, uint32_t exponent);
/* Python's a // b over the nonzero members of `b`. */
sg_span sg_span_floordiv(sg_span a, sg_span b);
/* The integers x with factor*x in `product`, for a nonzero factor. */
sg_span sg_span_unscale(sg_span product, sg_int factor);
/* The integers x with f*x in `product` for some f in `factor`. */
sg_span sg_span_cofactor(sg_span product, sg_span factor);

#endif
