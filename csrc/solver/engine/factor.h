/* Dividing a constraint by a polynomial that is known to be positive.
 *
 * If p = d*q + r and d >= 1, a bound on p gives one on q, rounded as q is an integer. So
 * n*(a - b) >= 1 becomes a - b >= 1, and (h + 1)*w == (h + 1)*v becomes w == v. */
#ifndef SG_SOLVER_FACTOR_H
#define SG_SOLVER_FACTOR_H

#include "solver/engine/form.h"

typedef struct {
    const sg_form *quotient; /* NULL if there is no cut */
    sg_span span;
    bool is_equivalent; /* given the spans, it says all that the constraint did */
} sg_cut;

/* Given that `p` lies in `span`, divides by what multiplies `variable` in it. */
sg_cut sg_factor_cut(sg_work *work, const sg_form *p, sg_span span, const sg_span *spans,
                     uint32_t variable);

/* The span of q, given that d*q + r lies in `span`, d in `sizes` and r in `remainders`. */
sg_span sg_factor_quotient_span(sg_span span, sg_span sizes, sg_span remainders,
                                bool *is_equivalent);

/* What multiplies `variable` in `p`, less any constant factor; NULL if that leaves a constant. */
const sg_form *sg_factor_beside(sg_work *work, const sg_form *p, uint32_t variable);

/* `p` without any constant factor and with a positive leading term; NULL if it is constant. */
const sg_form *sg_factor_primitive(sg_work *work, const sg_form *p);

/* p / divisor, or NULL if that leaves a remainder. The divisor may be a constant. */
const sg_form *sg_factor_out(sg_work *work, const sg_form *p, const sg_form *divisor);

#endif
