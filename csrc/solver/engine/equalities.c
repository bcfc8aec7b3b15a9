/* Solves equalities over the integers.
 *
 * A variable with coefficient 1 or -1 is replaced outright, inside products too. Otherwise a change
 * of variable reduces the other coefficients modulo the smallest, as in Euclid's algorithm. */
#include "solver/engine/system.h"

/* The term with the smallest coefficient among variables that occur only on their own. */
static const sg_form_term *choose_pivot(const sg_form *p) {
    const sg_form_term *best = NULL;
    for (uint32_t i = 0; i < p->count && !sg_monomial_is_product(p->terms[i].monomial); i++) {
        const sg_form_term *term = &p->terms[i];
        if ((best == NULL || sg_int_abs(term->coefficient) <= sg_int_abs(best->coefficient)) &&
            !sg_form_multiplies(p, (uint32_t)term->monomial)) {
            best = term;
        }
    }
    return best;
}

/* a / b to the nearest integer; a half goes toward zero, so that reduction always gains. */
static sg_int rounded_quotient(sg_int a, sg_int b) {
    sg_int size = sg_int_abs(b);
    if (size <= 1) {
        return a * b;
    }
    sg_int quotient = sg_int_floordiv(sg_int_abs(a), size);
    quotient += sg_int_abs(a) - quotient * size > size / 2;
    return (a < 0) != (b < 0) ? -quotient : quotient;
}

/* False if the equality `row` gives no way forward. */
static bool reduce(sg_work *work, sg_system *system, const sg_row *row) {
    const sg_form *p = row->form;
    const sg_form_term *pivot = choose_pivot(p);
    if (pivot == NULL) {
        return false;
    }
    bool is_unit = sg_int_abs(pivot->coefficient) == 1;
    sg_form *replacement =
        sg_form_new(work, rounded_quotient(row->span.low, pivot->coefficient), p->count);
    if (replacement == NULL) {
        return false;
    }
    for (const sg_form_term *term = p->terms; term < p->terms + p->count; term++) {
        sg_int coefficient =
            term == pivot ? !is_unit : -rounded_quotient(term->coefficient, pivot->coefficient);
        if (coefficient != 0) {
            sg_form_append(replacement, coefficient, term->monomial);
        }
    }
    if (!is_unit && replacement->count == 1) {
        return false;
    }
    sg_system_substitute(work, system, (uint32_t)pivot->monomial, replacement,
                         is_unit ? row->reasons : 0);
    return true;
}

/* Takes the first linear equality, so that one is finished before the next disturbs it. A nonlinear
 * one is reduced without a unit only if no other is there to undo that. */
static bool reduce_next(sg_work *work, sg_system *system) {
    const sg_row *nonlinear = NULL;
    uint32_t nonlinear_count = 0;
    for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
        if (!sg_span_is_point(row->span)) {
            continue;
        }
        if (sg_form_is_linear(row->form)) {
            return reduce(work, system, row);
        }
        const sg_form_term *pivot = choose_pivot(row->form);
        nonlinear_count++;
        if (nonlinear == NULL && pivot != NULL && sg_int_abs(pivot->coefficient) == 1) {
            nonlinear = row;
        }
    }
    for (uint32_t i = 0; nonlinear == NULL && nonlinear_count == 1; i++) {
        nonlinear = sg_span_is_point(system->rows[i].span) ? &system->rows[i] : NULL;
    }
    return nonlinear != NULL && reduce(work, system, nonlinear);
}

bool sg_equalities_eliminate(sg_problem *problem, sg_system *system) {
    do {
        if (!sg_system_tidy(problem, system)) {
            return false;
        }
    } while (system->count > 0 && sg_work_spend(problem->work, system->count) &&
             reduce_next(problem->work, system));
    return true;
}
