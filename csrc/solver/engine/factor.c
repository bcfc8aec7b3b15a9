#include "solver/engine/factor.h"

static const sg_form *divide_by_constant(sg_work *work, const sg_form *p, sg_int divisor) {
    sg_form *quotient = sg_form_reduce(work, p, divisor);
    if (quotient != NULL) {
        quotient->constant = sg_int_floordiv(p->constant, divisor);
    }
    return quotient;
}

static sg_int constant_factor(const sg_form *p) {
    return sg_int_gcd(sg_form_content(p), p->constant);
}

const sg_form *sg_factor_primitive(sg_work *work, const sg_form *p) {
    if (p == NULL || p->count == 0) {
        return NULL;
    }
    sg_int sign = p->terms[p->count - 1].coefficient < 0 ? -1 : 1;
    return divide_by_constant(work, p, sign * constant_factor(p));
}

const sg_form *sg_factor_out(sg_work *work, const sg_form *p, const sg_form *divisor) {
    if (p == NULL || divisor == NULL || sg_form_is_zero(divisor)) {
        return NULL;
    }
    if (divisor->count == 0) {
        bool divides = sg_int_mod(constant_factor(p), divisor->constant) == 0;
        return divides ? divide_by_constant(work, p, divisor->constant) : NULL;
    }
    const sg_form *remainder;
    const sg_form *quotient = sg_form_divide(work, p, divisor, &remainder);
    return sg_form_is_zero(remainder) ? quotient : NULL;
}

const sg_form *sg_factor_beside(sg_work *work, const sg_form *p, uint32_t variable) {
    if (p == NULL || !sg_form_multiplies(p, variable)) {
        return NULL;
    }
    const sg_form *rest;
    return sg_factor_primitive(work, sg_form_split(work, p, variable, &rest));
}

sg_span sg_factor_quotient_span(sg_span span, sg_span sizes, sg_span remainders,
                                bool *is_equivalent) {
    sg_span quotients = sg_span_cofactor(sg_span_add(span, sg_span_negate(remainders)), sizes);
    *is_equivalent =
        sg_span_is_empty(quotients) ||
        sg_span_within(sg_span_add(sg_span_multiply(quotients, sizes), remainders), span);
    return quotients;
}

sg_cut sg_factor_cut(sg_work *work, const sg_form *p, sg_span span, const sg_span *spans,
                     uint32_t variable) {
    const sg_form *divisor = sg_factor_beside(work, p, variable);
    sg_span sizes = divisor == NULL ? SG_ALL_INTEGERS : sg_form_span(divisor, spans);
    if (sg_span_holds(sizes, 0)) {
        return (sg_cut){0};
    }
    const sg_form *remainder;
    sg_cut cut = {.quotient = sg_form_divide(work, p, divisor, &remainder)};
    if (cut.quotient == NULL) {
        return cut;
    }
    cut.span =
        sg_factor_quotient_span(span, sizes, sg_form_span(remainder, spans), &cut.is_equivalent);
    return cut;
}
