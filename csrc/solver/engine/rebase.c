#include "solver/engine/rebase.h"

#include "solver/engine/bounds.h"
#include "solver/engine/factor.h"
#include "solver/engine/shadow.h"

enum {
    MAX_ROUNDS = 6,
    PROPAGATION_PASSES = 4,
    MAX_PIVOTS_PER_ROUND = 8,
    MAX_PIVOTED_DEGREE = 6,
    MAX_TERMS_TO_CUT = 64,
    MAX_PROJECTION_GROWTH = 4,
};

bool *sg_rebase_factors(const sg_problem *problem, const sg_system *system) {
    bool *factors = sg_work_take_zeroed(problem->work, problem->size, sizeof *factors);
    for (uint32_t i = 0; factors != NULL && i < system->count; i++) {
        const sg_form *p = system->rows[i].form;
        problem->work->spent += p->count;
        for (uint32_t j = sg_form_first_product(p); j < p->count; j++) {
            for (sg_monomial m = p->terms[j].monomial; m != 0; m = sg_monomial_rest(m)) {
                factors[sg_monomial_first(m)] = true;
            }
        }
    }
    return factors;
}

/* Projecting out the other variables shows how the factors relate: n//2 to n//4, say. */
static bool reduce_to_factors(sg_problem *problem, sg_system *system) {
    uint32_t inexact;
    do {
        if (!sg_equalities_eliminate(problem, system)) {
            return false;
        }
    } while (!sg_system_is_linear(system) && sg_work_spend(problem->work, 1) &&
             sg_shadow_project_exactly(problem, system, MAX_PROJECTION_GROWTH, &inexact));
    return true;
}

static bool propagate(sg_work *work, const sg_system *system, sg_span *spans) {
    bool changed = true;
    for (int pass = 0; changed && pass < PROPAGATION_PASSES; pass++) {
        changed = false;
        for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
            bool is_bound = row->form->count == 1 && sg_form_is_linear(row->form);
            if (!is_bound && !sg_bounds_narrow(work, row->form, row->span, spans, &changed)) {
                return false;
            }
        }
    }
    return true;
}

/* Adds the cuts of `row` that say something new. One that says all the row does ends the search,
 * and is given back instead. */
static sg_row cut_row(sg_problem *problem, sg_system *system, sg_row row, const sg_span *spans,
                      bool *changed) {
    for (uint32_t v = 1; v < problem->size && sg_work_spend(problem->work, 1); v++) {
        sg_cut cut = sg_factor_cut(problem->work, row.form, row.span, spans, v);
        if (cut.quotient == NULL) {
            continue;
        }
        if (cut.is_equivalent) {
            *changed = true;
            return (sg_row){.form = cut.quotient, .span = cut.span};
        }
        if (!sg_span_within(sg_form_span(cut.quotient, spans), cut.span)) {
            sg_system_add(problem->work, system, cut.quotient, cut.span, 0);
            *changed |= sg_form_is_linear(cut.quotient) && cut.quotient->count == 1;
        }
    }
    return row;
}

static bool is_cuttable(const sg_row *row) {
    return !sg_form_is_linear(row->form) && row->form->count <= MAX_TERMS_TO_CUT;
}

/* `p` with one of the products of `equality` cancelled by a multiple of it, or NULL. */
static const sg_form *cancel_product(sg_work *work, const sg_form *p, const sg_row *equality,
                                     sg_form_term product) {
    const sg_form *remainder;
    const sg_form *times = sg_form_divide(
        work, p, sg_form_of_term(work, product.coefficient, product.monomial, 0), &remainder);
    if (times == NULL || sg_form_is_zero(times)) {
        return NULL;
    }
    const sg_form *zero = sg_form_affine(work, 1, equality->form, -equality->span.low);
    return sg_form_combine(work, 1, p, -1, sg_form_multiply(work, times, zero));
}

/* An equality between products solves for no variable, but it may give a row a common factor: under
 * a*b == c*d, the row a*b - c*q is c*(d - q). */
static void cut_under(sg_problem *problem, sg_system *system, sg_row row, sg_row equality,
                      const sg_span *spans, bool *changed) {
    const sg_form *p = equality.form;
    for (uint32_t i = sg_form_first_product(p); i < p->count; i++) {
        sg_row variant = {.form = cancel_product(problem->work, row.form, &equality, p->terms[i]),
                          .span = row.span};
        bool is_cut = false;
        if (variant.form != NULL && variant.form->count <= MAX_TERMS_TO_CUT) {
            variant = cut_row(problem, system, variant, spans, &is_cut);
        }
        if (is_cut) {
            sg_system_add_row(problem->work, system, &variant);
            *changed = true;
        }
    }
}

static bool cut_rows(sg_problem *problem, sg_system *system, const sg_span *spans) {
    sg_system added = {0};
    bool changed = false;
    sg_row *end = system->rows + system->count;
    for (sg_row *row = system->rows; row < end; row++) {
        for (const sg_row *other = system->rows; is_cuttable(row) && other < end; other++) {
            if (other != row && sg_span_is_point(other->span) && is_cuttable(other)) {
                cut_under(problem, &added, *row, *other, spans, &changed);
            }
        }
        if (is_cuttable(row)) {
            *row = cut_row(problem, &added, *row, spans, &changed);
        }
    }
    for (uint32_t i = 0; i < added.count; i++) {
        sg_system_add_row(problem->work, system, &added.rows[i]);
    }
    return changed;
}

/* States the spans as rows, since cuts rely on them, and moves each factor to start from 0. */
static bool shift_factors(sg_problem *problem, sg_system *system, const bool *factors,
                          sg_span *spans) {
    sg_work *work = problem->work;
    bool changed = false;
    for (uint32_t v = 1; v < problem->size; v++) {
        sg_system_add(work, system, sg_form_of_term(work, 1, v, 0), spans[v], 0);
        const sg_form *replacement = NULL;
        if (factors[v] && sg_span_is_point(spans[v])) {
            replacement = sg_form_new(work, spans[v].low, 0);
        } else if (factors[v]) {
            replacement = sg_bounds_shift(work, v, &spans[v]);
        }
        sg_system_substitute(work, system, v, replacement, 0);
        changed |= replacement != NULL;
    }
    return changed;
}

/* Whether `variable` is better measured from the rest of `slack`, which is not negative and has it
 * with coefficient 1, than from its own bound. */
static bool improves(const sg_form *slack, uint32_t variable, const sg_span *spans, bool is_band) {
    if (spans[variable].low < 0) {
        return true;
    }
    for (const sg_form_term *term = slack->terms; term < slack->terms + slack->count; term++) {
        sg_span span = sg_span_scale(sg_monomial_span(term->monomial, spans), term->coefficient);
        if (term->monomial != variable && span.high > 0) {
            return false;
        }
    }
    return slack->constant <= 0 || is_band;
}

static bool pivot_on(sg_work *work, sg_system *system, const sg_row *row, sg_int side,
                     const bool *factors, sg_span *spans) {
    sg_span span = sg_span_scale(row->span, side);
    const sg_form *slack =
        sg_span_has_low(span) ? sg_form_affine(work, side, row->form, -span.low) : NULL;
    for (uint32_t i = 0; slack != NULL && i < slack->count; i++) {
        sg_form_term term = slack->terms[i];
        uint32_t v = sg_monomial_first(term.monomial);
        if (term.monomial != v || !factors[v] || sg_form_multiplies(slack, v) ||
            !(term.coefficient == 1 || (term.coefficient == -1 && spans[v].low < 0)) ||
            !improves(slack, v, spans, sg_span_has_high(span))) {
            continue;
        }
        /* c*v + rest = t gives v = c*(t - rest), and t takes over the number of v. */
        const sg_form *replacement =
            term.coefficient == -1
                ? slack
                : sg_form_combine(work, -1, slack, 1, sg_form_of_term(work, 2, v, 0));
        if (replacement == NULL) {
            return false;
        }
        spans[v] = sg_span_shift(span, -span.low);
        sg_system_substitute(work, system, v, replacement, 0);
        return true;
    }
    return false;
}

static uint32_t degree_of(const sg_form *p) {
    return sg_monomial_degree(p->terms[p->count - 1].monomial);
}

/* Linear rows go first, as they do not raise the degree. */
static bool pivot(sg_problem *problem, sg_system *system, sg_span *spans) {
    const bool *factors = sg_rebase_factors(problem, system);
    uint32_t highest = 1;
    for (uint32_t i = 0; i < system->count; i++) {
        uint32_t degree = degree_of(system->rows[i].form);
        highest = degree > highest ? degree : highest;
    }
    for (uint32_t degree = 1; factors != NULL && degree <= highest; degree++) {
        for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
            if (row->form->count > 1 && degree_of(row->form) == degree &&
                (degree == 1 || degree + highest - 1 <= MAX_PIVOTED_DEGREE) &&
                (pivot_on(problem->work, system, row, 1, factors, spans) ||
                 pivot_on(problem->work, system, row, -1, factors, spans))) {
                return true;
            }
        }
    }
    return false;
}

bool sg_rebase_system(sg_problem *problem, sg_system *system) {
    bool changed = true;
    for (int round = 0; reduce_to_factors(problem, system); round++) {
        if (!changed || round == MAX_ROUNDS || sg_system_is_linear(system) ||
            !sg_work_spend(problem->work, 1)) {
            return sg_bounds_prune(problem, system);
        }
        sg_span *spans = sg_bounds_read(problem, system);
        const bool *factors = sg_rebase_factors(problem, system);
        if (spans == NULL || factors == NULL) {
            return true;
        }
        if (!propagate(problem->work, system, spans)) {
            return false;
        }
        changed = cut_rows(problem, system, spans);
        changed |= shift_factors(problem, system, factors, spans);
        for (int count = 0; count < MAX_PIVOTS_PER_ROUND; count++) {
            if (!sg_system_tidy(problem, system)) {
                return false;
            }
            if (!pivot(problem, system, spans)) {
                break;
            }
            changed = true;
        }
    }
    return false;
}
