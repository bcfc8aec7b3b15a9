/* Forms: the polynomials that the solver computes with, in scratch memory and never interned.
 *
 * Variables are numbered from 1. A monomial packs its variables into 16-bit fields, the smallest in
 * the lowest field. So a lone variable is its own monomial, 0 is the empty product, and comparing
 * monomials as numbers orders them by degree first.
 *
 * An operation gives NULL on overflow or want of memory, and gives NULL when it is given NULL. */
#ifndef SG_SOLVER_FORM_H
#define SG_SOLVER_FORM_H

#include "solver/engine/span.h"
#include "solver/engine/work.h"

enum { SG_VARIABLE_BITS = 16, SG_LAST_VARIABLE = 0xFFFF, SG_FORM_MAX_DEGREE = 8 };

typedef sg_uint sg_monomial;

/* Stands for a product of too many variables. */
#define SG_NO_MONOMIAL (~(sg_monomial)0)

static inline bool sg_monomial_is_product(sg_monomial m) {
    return m > SG_LAST_VARIABLE;
}

static inline uint32_t sg_monomial_first(sg_monomial m) {
    return (uint32_t)m & SG_LAST_VARIABLE;
}

static inline sg_monomial sg_monomial_rest(sg_monomial m) {
    return m >> SG_VARIABLE_BITS;
}

/* How often `variable` is a factor. */
static inline uint32_t sg_monomial_exponent(sg_monomial m, uint32_t variable) {
    uint32_t exponent = 0;
    for (; m != 0; m = sg_monomial_rest(m)) {
        exponent += sg_monomial_first(m) == variable;
    }
    return exponent;
}

uint32_t sg_monomial_degree(sg_monomial m);
sg_monomial sg_monomial_multiply(sg_monomial a, sg_monomial b);
/* False unless `divisor` divides `m`. */
bool sg_monomial_cancel(sg_monomial m, sg_monomial divisor, sg_monomial *quotient);
/* These take one entry per variable. Evaluation gives false on overflow. */
bool sg_monomial_evaluate(sg_monomial m, const sg_int *values, sg_int *value);
sg_span sg_monomial_span(sg_monomial m, const sg_span *spans);

typedef struct {
    sg_int coefficient; /* never 0 */
    sg_monomial monomial;
} sg_form_term;

typedef struct {
    sg_int constant;
    uint32_t count;
    sg_form_term terms[]; /* by rising monomial */
} sg_form;

static inline bool sg_form_is_linear(const sg_form *p) {
    return p->count == 0 || !sg_monomial_is_product(p->terms[p->count - 1].monomial);
}

/* The position of the first product among the terms; their count if there is none. */
static inline uint32_t sg_form_first_product(const sg_form *p) {
    uint32_t first = p->count;
    while (first > 0 && sg_monomial_is_product(p->terms[first - 1].monomial)) {
        first--;
    }
    return first;
}

static inline bool sg_form_is_zero(const sg_form *p) {
    return p != NULL && p->count == 0 && p->constant == 0;
}

/* A constant with room for terms. Append them in any order, then call sg_form_collect. */
sg_form *sg_form_new(sg_work *work, sg_int constant, size_t room);
const sg_form *sg_form_collect(sg_form *p);

static inline void sg_form_append(sg_form *p, sg_int coefficient, sg_monomial monomial) {
    p->terms[p->count++] = (sg_form_term){coefficient, monomial};
}

/* coefficient*monomial + offset, for a monomial that is not empty */
const sg_form *sg_form_of_term(sg_work *work, sg_int coefficient, sg_monomial monomial,
                               sg_int offset);
/* factor*p + offset, for a nonzero factor */
const sg_form *sg_form_affine(sg_work *work, sg_int factor, const sg_form *p, sg_int offset);
/* a*p + b*q, for nonzero a and b */
const sg_form *sg_form_combine(sg_work *work, sg_int a, const sg_form *p, sg_int b,
                               const sg_form *q);
const sg_form *sg_form_multiply(sg_work *work, const sg_form *p, const sg_form *q);
/* `replacement` may mention `variable`. Gives `p` itself if that does not. */
const sg_form *sg_form_substitute(sg_work *work, const sg_form *p, uint32_t variable,
                                  const sg_form *replacement);
/* p = variable*cofactor + rest, where `rest` is free of the variable. Gives the cofactor. */
const sg_form *sg_form_split(sg_work *work, const sg_form *p, uint32_t variable,
                             const sg_form **rest);
/* p = divisor*quotient + remainder, for a divisor that is not constant. Gives the quotient. */
const sg_form *sg_form_divide(sg_work *work, const sg_form *p, const sg_form *divisor,
                              const sg_form **remainder);
/* (p - its constant) / divisor, where that divides every coefficient. */
sg_form *sg_form_reduce(sg_work *work, const sg_form *p, sg_int divisor);

/* The rest do not take NULL. */

/* The gcd of the coefficients, without the constant. */
sg_int sg_form_content(const sg_form *p);
sg_int sg_form_coefficient(const sg_form *p, sg_monomial monomial);
/* Whether `variable` is a factor of a product in `p`. */
bool sg_form_multiplies(const sg_form *p, uint32_t variable);
bool sg_form_evaluate(const sg_form *p, const sg_int *values, sg_int *value);
/* Term by term. */
sg_span sg_form_span(const sg_form *p, const sg_span *spans);

#endif
