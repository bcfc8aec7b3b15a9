#include "solver/engine/bounds.h"

#include <string.h>

/* Shifting from further across zero than this only makes coefficients large. */
enum { FURTHEST_SHIFT = 1024 };

static bool is_bound(const sg_row *row) {
    return row->form->count == 1 && sg_form_is_linear(row->form);
}

sg_span *sg_bounds_read(const sg_problem *problem, const sg_system *system) {
    sg_span *spans = sg_work_take(problem->work, problem->size, sizeof *spans);
    for (uint32_t v = 0; spans != NULL && v < problem->size; v++) {
        spans[v] = SG_ALL_INTEGERS;
    }
    for (uint32_t i = 0; spans != NULL && i < system->count; i++) {
        if (is_bound(&system->rows[i])) {
            spans[system->rows[i].form->terms[0].monomial] = system->rows[i].span;
        }
    }
    return spans;
}

static bool narrow_factors(sg_monomial monomial, sg_span product, sg_span *spans, bool *changed) {
    for (sg_monomial m = monomial; m != 0; m = sg_monomial_rest(m)) {
        uint32_t variable = sg_monomial_first(m);
        sg_span span = product;
        sg_monomial others;
        if (sg_monomial_is_product(monomial) && sg_monomial_cancel(monomial, variable, &others)) {
            span = sg_span_cofactor(product, sg_monomial_span(others, spans));
        }
        span = sg_span_meet(span, spans[variable]);
        if (!sg_span_holds(product, 0)) {
            span = sg_span_without(span, 0);
        }
        if (sg_span_is_empty(span)) {
            return false;
        }
        *changed |= !sg_span_within(spans[variable], span);
        spans[variable] = span;
    }
    return true;
}

static sg_span term_span(const sg_form_term *term, const sg_span *spans) {
    return sg_span_scale(sg_monomial_span(term->monomial, spans), term->coefficient);
}

bool sg_bounds_narrow(sg_work *work, const sg_form *p, sg_span span, sg_span *spans,
                      bool *changed) {
    sg_cursor mark = sg_work_mark(work);
    sg_span *later = p == NULL ? NULL : sg_work_take(work, p->count + 1, sizeof *later);
    if (later == NULL) {
        return true;
    }
    work->spent += 6 * (uint64_t)p->count;
    later[p->count] = sg_span_point(p->constant);
    for (uint32_t i = p->count; i-- > 0;) {
        later[i] = sg_span_add(later[i + 1], term_span(&p->terms[i], spans));
    }
    bool possible = !sg_span_is_empty(sg_span_meet(later[0], span));
    for (uint32_t i = 0; possible && i < p->count; i++) {
        const sg_form_term *term = &p->terms[i];
        sg_span room = sg_span_add(span, sg_span_negate(later[i + 1]));
        if (sg_span_has_low(room) || sg_span_has_high(room)) {
            room = sg_span_unscale(room, term->coefficient);
            possible =
                !sg_span_is_empty(room) && narrow_factors(term->monomial, room, spans, changed);
        }
        span = sg_span_add(span, sg_span_negate(term_span(term, spans)));
    }
    sg_work_release(work, mark);
    return possible;
}

static sg_reasons reasons_of_bounds(const sg_system *system, const sg_form *p) {
    sg_reasons reasons = 0;
    for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
        if (is_bound(row) && sg_form_coefficient(p, row->form->terms[0].monomial) != 0) {
            reasons |= row->reasons;
        }
    }
    return reasons;
}

bool sg_bounds_prune(sg_problem *problem, sg_system *system) {
    const sg_span *spans = sg_bounds_read(problem, system);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < system->count; i++) {
        sg_row row = system->rows[i];
        if (spans != NULL && !is_bound(&row)) {
            sg_span reach = sg_form_span(row.form, spans);
            problem->work->spent += 2 * (uint64_t)row.form->count;
            if (sg_span_is_empty(sg_span_meet(reach, row.span))) {
                problem->conflict = row.reasons | reasons_of_bounds(system, row.form);
                return false;
            }
            if (sg_span_within(reach, row.span)) {
                continue;
            }
        }
        system->rows[kept++] = row;
    }
    system->count = kept;
    return true;
}

const sg_form *sg_bounds_shift(sg_work *work, uint32_t variable, sg_span *span) {
    bool mirrored = span->high <= 0 || span->low < -FURTHEST_SHIFT;
    sg_span from_low = mirrored ? sg_span_negate(*span) : *span;
    if (span->low == 0 || from_low.low < -FURTHEST_SHIFT || from_low.low == SG_INFINITY) {
        return NULL;
    }
    const sg_form *replacement =
        sg_form_of_term(work, mirrored ? -1 : 1, variable, mirrored ? span->high : span->low);
    if (replacement != NULL) {
        *span = sg_span_shift(from_low, -from_low.low);
    }
    return replacement;
}

sg_span sg_bounds_of_shifted(sg_work *work, const sg_form *p, const sg_span *spans, uint32_t size) {
    sg_span *shifted = sg_work_take(work, size, sizeof *shifted);
    if (shifted == NULL) {
        return SG_ALL_INTEGERS;
    }
    memcpy(shifted, spans, size * sizeof *shifted);
    for (uint32_t v = 1; v < size && p != NULL; v++) {
        const sg_form *replacement =
            sg_form_multiplies(p, v) ? sg_bounds_shift(work, v, &shifted[v]) : NULL;
        if (replacement != NULL) {
            p = sg_work_spend(work, 1) ? sg_form_substitute(work, p, v, replacement) : NULL;
        }
    }
    return p == NULL ? SG_ALL_INTEGERS : sg_form_span(p, shifted);
}
