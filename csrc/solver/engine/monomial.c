/* Products of variables, packed into one number each. */
#include "solver/engine/form.h"

uint32_t sg_monomial_degree(sg_monomial m) {
    uint32_t degree = 0;
    for (; m != 0; m = sg_monomial_rest(m)) {
        degree++;
    }
    return degree;
}

sg_monomial sg_monomial_multiply(sg_monomial a, sg_monomial b) {
    sg_monomial product = 0;
    for (uint32_t field = 0; a != 0 || b != 0; field++) {
        if (field == SG_FORM_MAX_DEGREE) {
            return SG_NO_MONOMIAL;
        }
        bool from_a = b == 0 || (a != 0 && sg_monomial_first(a) < sg_monomial_first(b));
        sg_monomial *source = from_a ? &a : &b;
        product |= (sg_monomial)sg_monomial_first(*source) << (field * SG_VARIABLE_BITS);
        *source = sg_monomial_rest(*source);
    }
    return product;
}

bool sg_monomial_cancel(sg_monomial m, sg_monomial divisor, sg_monomial *quotient) {
    *quotient = 0;
    for (uint32_t field = 0; m != 0; m = sg_monomial_rest(m)) {
        if (sg_monomial_first(m) == sg_monomial_first(divisor)) {
            divisor = sg_monomial_rest(divisor);
        } else {
            *quotient |= (sg_monomial)sg_monomial_first(m) << (field++ * SG_VARIABLE_BITS);
        }
    }
    return divisor == 0;
}

bool sg_monomial_evaluate(sg_monomial m, const sg_int *values, sg_int *value) {
    *value = values[sg_monomial_first(m)];
    for (m = sg_monomial_rest(m); m != 0; m = sg_monomial_rest(m)) {
        if (!sg_int_mul(*value, values[sg_monomial_first(m)], value)) {
            return false;
        }
    }
    return true;
}

sg_span sg_monomial_span(sg_monomial m, const sg_span *spans) {
    if (m != 0 && !sg_monomial_is_product(m)) {
        return spans[m];
    }
    sg_span product = sg_span_point(1);
    while (m != 0) {
        uint32_t variable = sg_monomial_first(m);
        uint32_t exponent = 0;
        for (; sg_monomial_first(m) == variable; m = sg_monomial_rest(m)) {
            exponent++;
        }
        product = sg_span_multiply(product, sg_span_power(spans[variable], exponent));
    }
    return product;
}
