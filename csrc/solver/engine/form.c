#include "solver/engine/form.h"

enum { MAX_PRODUCT_TERMS = 4096, MAX_DIVISION_STEPS = 256 };

sg_form *sg_form_new(sg_work *work, sg_int constant, size_t room) {
    sg_form *p = sg_work_take(work, 1, sizeof *p + room * sizeof *p->terms);
    if (p != NULL) {
        p->constant = constant;
        p->count = 0;
    }
    return p;
}

/* A shell sort, as qsort may allocate behind the host's back. */
static void sort_terms(sg_form_term *terms, uint32_t count) {
    uint32_t gap = 1;
    while (gap < count / 9) {
        gap = 3 * gap + 1;
    }
    for (; gap > 0; gap /= 3) {
        for (uint32_t i = gap; i < count; i++) {
            sg_form_term term = terms[i];
            uint32_t j = i;
            for (; j >= gap && terms[j - gap].monomial > term.monomial; j -= gap) {
                terms[j] = terms[j - gap];
            }
            terms[j] = term;
        }
    }
}

const sg_form *sg_form_collect(sg_form *p) {
    if (p == NULL) {
        return NULL;
    }
    sort_terms(p->terms, p->count);
    uint32_t count = p->count;
    p->count = 0;
    for (uint32_t i = 0; i < count;) {
        sg_monomial monomial = p->terms[i].monomial;
        sg_int sum = monomial == 0 ? p->constant : 0;
        for (; i < count && p->terms[i].monomial == monomial; i++) {
            if (monomial == SG_NO_MONOMIAL || !sg_int_add(sum, p->terms[i].coefficient, &sum)) {
                return NULL;
            }
        }
        if (monomial == 0) {
            p->constant = sum;
        } else if (sum != 0) {
            sg_form_append(p, sum, monomial);
        }
    }
    return p;
}

const sg_form *sg_form_of_term(sg_work *work, sg_int coefficient, sg_monomial monomial,
                               sg_int offset) {
    sg_form *p = sg_form_new(work, offset, 1);
    if (p != NULL) {
        sg_form_append(p, coefficient, monomial);
    }
    return p;
}

const sg_form *sg_form_affine(sg_work *work, sg_int factor, const sg_form *p, sg_int offset) {
    sg_form constant = {.constant = offset};
    return sg_form_combine(work, factor, p, 1, &constant);
}

static inline bool scale(sg_int factor, sg_int value, sg_int *product) {
    if (factor == 1) {
        *product = value;
        return true;
    }
    return sg_int_mul(factor, value, product);
}

/* sum += factor*value */
static inline bool accumulate(sg_int *sum, sg_int factor, sg_int value) {
    return scale(factor, value, &value) && sg_int_add(*sum, value, sum);
}

const sg_form *sg_form_combine(sg_work *work, sg_int a, const sg_form *p, sg_int b,
                               const sg_form *q) {
    sg_form *sum = p == NULL || q == NULL ? NULL : sg_form_new(work, 0, p->count + q->count);
    if (sum == NULL || !scale(a, p->constant, &sum->constant) ||
        !accumulate(&sum->constant, b, q->constant)) {
        return NULL;
    }
    for (uint32_t i = 0, j = 0; i < p->count || j < q->count;) {
        sg_monomial left = i < p->count ? p->terms[i].monomial : SG_NO_MONOMIAL;
        sg_monomial right = j < q->count ? q->terms[j].monomial : SG_NO_MONOMIAL;
        sg_int coefficient = 0;
        if (left <= right && !scale(a, p->terms[i++].coefficient, &coefficient)) {
            return NULL;
        }
        if (right <= left && !accumulate(&coefficient, b, q->terms[j++].coefficient)) {
            return NULL;
        }
        if (coefficient != 0) {
            sg_form_append(sum, coefficient, left < right ? left : right);
        }
    }
    return sum;
}

/* The terms of `p`, then its constant as one more. */
static sg_form_term term_or_constant(const sg_form *p, uint32_t i) {
    return i < p->count ? p->terms[i] : (sg_form_term){.coefficient = p->constant};
}

const sg_form *sg_form_multiply(sg_work *work, const sg_form *p, const sg_form *q) {
    if (p == NULL || q == NULL) {
        return NULL;
    }
    uint32_t rows = p->count + (p->constant != 0);
    uint32_t columns = q->count + (q->constant != 0);
    size_t room = (size_t)rows * columns;
    bool explodes = rows > 1 && columns > 1 && room > MAX_PRODUCT_TERMS;
    sg_form *product = explodes ? NULL : sg_form_new(work, 0, room);
    work->spent += room;
    for (uint32_t i = 0; product != NULL && i < rows; i++) {
        sg_form_term left = term_or_constant(p, i);
        for (uint32_t j = 0; j < columns; j++) {
            sg_form_term right = term_or_constant(q, j);
            sg_int coefficient;
            if (!sg_int_mul(left.coefficient, right.coefficient, &coefficient)) {
                return NULL;
            }
            sg_form_append(product, coefficient,
                           sg_monomial_multiply(left.monomial, right.monomial));
        }
    }
    return sg_form_collect(product);
}

const sg_form *sg_form_split(sg_work *work, const sg_form *p, uint32_t variable,
                             const sg_form **rest) {
    sg_form *with = p == NULL ? NULL : sg_form_new(work, 0, p->count);
    sg_form *without = with == NULL ? NULL : sg_form_new(work, p->constant, p->count);
    *rest = without;
    if (without == NULL) {
        return NULL;
    }
    for (uint32_t i = 0; i < p->count; i++) {
        sg_form_term term = p->terms[i];
        sg_monomial quotient;
        if (term.monomial == variable) {
            with->constant = term.coefficient;
        } else if (sg_monomial_cancel(term.monomial, variable, &quotient)) {
            sg_form_append(with, term.coefficient, quotient);
        } else {
            sg_form_append(without, term.coefficient, term.monomial);
        }
    }
    return with;
}

const sg_form *sg_form_substitute(sg_work *work, const sg_form *p, uint32_t variable,
                                  const sg_form *replacement) {
    if (p == NULL) {
        return NULL;
    }
    const sg_form *rest;
    if (sg_form_multiplies(p, variable)) {
        const sg_form *cofactor = sg_form_split(work, p, variable, &rest);
        cofactor = sg_form_substitute(work, cofactor, variable, replacement);
        return sg_form_combine(work, 1, rest, 1, sg_form_multiply(work, cofactor, replacement));
    }
    sg_int coefficient = sg_form_coefficient(p, variable);
    if (coefficient == 0) {
        return p;
    }
    sg_form *others = sg_form_new(work, p->constant, p->count);
    for (uint32_t i = 0; others != NULL && i < p->count; i++) {
        if (p->terms[i].monomial != variable) {
            others->terms[others->count++] = p->terms[i];
        }
    }
    return sg_form_combine(work, 1, others, coefficient, replacement);
}

/* The next term of a quotient: it comes from the greatest term of `p` below `*ceiling` that `lead`
 * goes into. The ceiling drops to that term. */
static bool next_quotient_term(const sg_form *p, sg_form_term lead, sg_monomial *ceiling,
                               sg_form_term *next) {
    for (uint32_t i = p->count; i-- > 0;) {
        sg_form_term term = p->terms[i];
        if (term.monomial < *ceiling &&
            sg_int_abs(term.coefficient) >= sg_int_abs(lead.coefficient) &&
            sg_monomial_cancel(term.monomial, lead.monomial, &next->monomial)) {
            next->coefficient = term.coefficient / lead.coefficient;
            *ceiling = term.monomial;
            return true;
        }
    }
    return false;
}

const sg_form *sg_form_divide(sg_work *work, const sg_form *p, const sg_form *divisor,
                              const sg_form **remainder) {
    const sg_form *quotient = divisor == NULL ? NULL : sg_form_new(work, 0, 0);
    sg_monomial ceiling = SG_NO_MONOMIAL;
    sg_form_term next;
    for (int step = 0; step < MAX_DIVISION_STEPS && p != NULL && quotient != NULL &&
                       next_quotient_term(p, divisor->terms[divisor->count - 1], &ceiling, &next);
         step++) {
        const sg_form *piece = next.monomial == 0
                                   ? sg_form_new(work, next.coefficient, 0)
                                   : sg_form_of_term(work, next.coefficient, next.monomial, 0);
        quotient = sg_form_combine(work, 1, quotient, 1, piece);
        p = sg_form_combine(work, 1, p, -1, sg_form_multiply(work, piece, divisor));
    }
    *remainder = quotient == NULL ? NULL : p;
    return p == NULL ? NULL : quotient;
}

sg_form *sg_form_reduce(sg_work *work, const sg_form *p, sg_int divisor) {
    sg_form *reduced = p == NULL ? NULL : sg_form_new(work, 0, p->count);
    for (uint32_t i = 0; reduced != NULL && i < p->count; i++) {
        sg_int coefficient = p->terms[i].coefficient;
        coefficient = divisor == 1    ? coefficient
                      : divisor == -1 ? -coefficient
                                      : sg_int_floordiv(coefficient, divisor);
        sg_form_append(reduced, coefficient, p->terms[i].monomial);
    }
    return reduced;
}

sg_int sg_form_content(const sg_form *p) {
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->terms[i].coefficient == 1 || p->terms[i].coefficient == -1) {
            return 1;
        }
    }
    sg_int content = 0;
    for (uint32_t i = 0; i < p->count && content != 1; i++) {
        content = sg_int_gcd(content, p->terms[i].coefficient);
    }
    return content;
}

sg_int sg_form_coefficient(const sg_form *p, sg_monomial monomial) {
    uint32_t start = 0;
    for (uint32_t end = p->count; start < end;) {
        uint32_t middle = start + (end - start) / 2;
        if (p->terms[middle].monomial < monomial) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    bool found = start < p->count && p->terms[start].monomial == monomial;
    return found ? p->terms[start].coefficient : 0;
}

bool sg_form_multiplies(const sg_form *p, uint32_t variable) {
    for (uint32_t i = sg_form_first_product(p); i < p->count; i++) {
        if (sg_monomial_exponent(p->terms[i].monomial, variable) > 0) {
            return true;
        }
    }
    return false;
}

bool sg_form_evaluate(const sg_form *p, const sg_int *values, sg_int *value) {
    *value = p->constant;
    for (uint32_t i = 0; i < p->count; i++) {
        sg_int product;
        if (!sg_monomial_evaluate(p->terms[i].monomial, values, &product) ||
            !accumulate(value, p->terms[i].coefficient, product)) {
            return false;
        }
    }
    return true;
}

sg_span sg_form_span(const sg_form *p, const sg_span *spans) {
    sg_span sum = sg_span_point(p->constant);
    for (uint32_t i = 0; i < p->count; i++) {
        sg_span product = sg_monomial_span(p->terms[i].monomial, spans);
        sum = sg_span_add(sum, sg_span_scale(product, p->terms[i].coefficient));
    }
    return sum;
}
