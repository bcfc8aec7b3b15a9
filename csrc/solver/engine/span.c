#include "solver/engine/span.h"

sg_span sg_span_without_far_ends(sg_span a) {
    const sg_int far = (sg_int)1 << 48;
    return (sg_span){a.low < -far ? -SG_INFINITY : a.low, a.high > far ? SG_INFINITY : a.high};
}

sg_span sg_span_without(sg_span a, sg_int value) {
    if (sg_int_abs(value) == SG_INFINITY) {
        return a;
    }
    return (sg_span){a.low + (a.low == value), a.high - (a.high == value)};
}

sg_span sg_span_multiply(sg_span a, sg_span b) {
    if (a.low >= 0 && b.low >= 0) {
        return (sg_span){sg_saturating_mul(a.low, b.low), sg_saturating_mul(a.high, b.high)};
    }
    return sg_span_hull(sg_span_scale(a, b.low), sg_span_scale(a, b.high));
}

sg_span sg_span_power(sg_span a, uint32_t exponent) {
    if (exponent % 2 == 0 && a.low < 0) {
        a = sg_span_meet(sg_span_hull(a, sg_span_negate(a)),
                         sg_span_at_least(a.high < 0 ? -a.high : 0));
    }
    sg_span power = a;
    for (uint32_t i = 1; i < exponent; i++) {
        power.low = sg_saturating_mul(power.low, a.low);
        power.high = sg_saturating_mul(power.high, a.high);
    }
    return power;
}

/* The greatest n // d for n <= high and d in the positive `divisor`. */
static sg_int greatest_floor(sg_int high, sg_span divisor) {
    if (high == SG_INFINITY) {
        return SG_INFINITY;
    }
    return sg_int_floordiv(high, high >= 0 ? divisor.low : divisor.high);
}

static sg_span floordiv_by_positive(sg_span a, sg_span divisor) {
    sg_int low = -SG_INFINITY;
    if (a.low >= 0) {
        low = sg_span_has_high(divisor) ? sg_int_floordiv(a.low, divisor.high) : 0;
    } else if (sg_span_has_low(a)) {
        low = sg_int_floordiv(a.low, divisor.low);
    }
    return (sg_span){low, greatest_floor(a.high, divisor)};
}

static sg_span exact_quotient_by_positive(sg_span a, sg_span divisor) {
    return (sg_span){-greatest_floor(-a.low, divisor), greatest_floor(a.high, divisor)};
}

/* Divides by the positive and the negative members of `b` apart. */
static sg_span divide_by_sign(sg_span a, sg_span b, sg_span (*divide)(sg_span, sg_span)) {
    if (b.low == 0 && b.high == 0) {
        return SG_ALL_INTEGERS;
    }
    sg_span result = {SG_INFINITY, -SG_INFINITY};
    for (int side = 0; side < 2; side++) {
        if (b.high > 0) {
            result = sg_span_hull(result, divide(a, sg_span_meet(b, sg_span_at_least(1))));
        }
        a = sg_span_negate(a);
        b = sg_span_negate(b);
    }
    return result;
}

sg_span sg_span_floordiv(sg_span a, sg_span b) {
    return divide_by_sign(a, b, floordiv_by_positive);
}

sg_span sg_span_unscale(sg_span product, sg_int factor) {
    if (factor < 0) {
        product = sg_span_negate(product);
        factor = -factor;
    }
    return factor == 1 ? product : exact_quotient_by_positive(product, sg_span_point(factor));
}

sg_span sg_span_cofactor(sg_span product, sg_span factor) {
    if (sg_span_holds(product, 0) && sg_span_holds(factor, 0)) {
        return SG_ALL_INTEGERS;
    }
    return divide_by_sign(product, factor, exact_quotient_by_positive);
}
