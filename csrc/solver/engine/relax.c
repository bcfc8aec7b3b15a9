#include "solver/engine/relax.h"

#include <string.h>

#include "solver/engine/bounds.h"
#include "solver/engine/omega.h"

enum { MAX_LEMMAS_PER_REFINEMENT = 12 };

typedef struct {
    sg_problem linear; /* the original variables, then one for each product */
    sg_system rows;
    const sg_form *products; /* the coefficient of each product is its variable */
    const sg_span *spans;
} relaxation;

/* Numbers the products in rising order from `first`, so that renaming keeps forms sorted. */
static const sg_form *number_products(sg_work *work, const sg_system *system, uint32_t first) {
    size_t room = 0;
    for (uint32_t i = 0; i < system->count; i++) {
        room += system->rows[i].form->count;
    }
    sg_form *products = sg_form_new(work, 0, room);
    for (uint32_t i = 0; products != NULL && i < system->count; i++) {
        const sg_form *p = system->rows[i].form;
        for (uint32_t j = sg_form_first_product(p); j < p->count; j++) {
            sg_form_append(products, 1, p->terms[j].monomial);
        }
    }
    if (products == NULL || sg_form_collect(products) == NULL ||
        first + products->count > SG_LAST_VARIABLE) {
        return NULL;
    }
    for (uint32_t i = 0; i < products->count; i++) {
        products->terms[i].coefficient = first + i;
    }
    return products;
}

/* NULL if `p` has a product that the relaxation does not. */
static const sg_form *linearize(const relaxation *relaxed, const sg_form *p) {
    if (p == NULL || sg_form_is_linear(p)) {
        return p;
    }
    sg_form *linear = sg_form_new(relaxed->linear.work, p->constant, p->count);
    for (uint32_t i = 0; linear != NULL && i < p->count; i++) {
        sg_monomial m = p->terms[i].monomial;
        m = sg_monomial_is_product(m) ? (sg_monomial)sg_form_coefficient(relaxed->products, m) : m;
        if (m == 0) {
            return NULL;
        }
        sg_form_append(linear, p->terms[i].coefficient, m);
    }
    return linear;
}

static sg_reasons all_reasons(const sg_system *system) {
    sg_reasons reasons = 0;
    for (uint32_t i = 0; i < system->count; i++) {
        reasons |= system->rows[i].reasons;
    }
    return reasons;
}

static void add_rows(relaxation *relaxed, const sg_system *system) {
    sg_work *work = relaxed->linear.work;
    for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
        sg_system_add(work, &relaxed->rows, linearize(relaxed, row->form), row->span, row->reasons);
    }
    sg_reasons reasons = all_reasons(system);
    for (uint32_t i = 0; i < relaxed->products->count; i++) {
        sg_form_term product = relaxed->products->terms[i];
        sg_span span = sg_span_without_far_ends(sg_monomial_span(product.monomial, relaxed->spans));
        sg_system_add(work, &relaxed->rows,
                      sg_form_of_term(work, 1, (sg_monomial)product.coefficient, 0), span, reasons);
    }
}

static bool satisfies(const sg_system *system, const sg_int *values) {
    for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
        sg_int value;
        if (!sg_form_evaluate(row->form, values, &value) || !sg_span_holds(row->span, value)) {
            return false;
        }
    }
    return true;
}

/* Adds (p - end)*multiplier in `sign`, if the solution at hand breaks it. */
static bool add_lemma(relaxation *relaxed, const sg_form *p, sg_int end, sg_monomial multiplier,
                      sg_span sign) {
    sg_work *work = relaxed->linear.work;
    sg_cursor mark = sg_work_mark(work);
    const sg_form *lemma =
        linearize(relaxed, sg_form_multiply(work, sg_form_affine(work, 1, p, -end),
                                            sg_form_of_term(work, 1, multiplier, 0)));
    sg_int value;
    if (lemma == NULL || !sg_form_evaluate(lemma, relaxed->linear.values, &value) ||
        sg_span_holds(sign, value)) {
        sg_work_release(work, mark);
        return false;
    }
    sg_system_add(work, &relaxed->rows, lemma, sign, ~(sg_reasons)0);
    return true;
}

/* Multiplies `row` so that its leading monomial becomes `product`. */
static bool multiply_row(relaxation *relaxed, const sg_row *row, sg_monomial product) {
    const sg_form *p = row->form;
    sg_monomial multiplier;
    if (!sg_monomial_cancel(product, p->terms[p->count - 1].monomial, &multiplier) ||
        multiplier == 0) {
        return false;
    }
    if (sg_span_is_point(row->span)) {
        return add_lemma(relaxed, p, row->span.low, multiplier, sg_span_point(0));
    }
    if (sg_monomial_span(multiplier, relaxed->spans).low < 0) {
        return false;
    }
    return (sg_span_has_low(row->span) &&
            add_lemma(relaxed, p, row->span.low, multiplier, sg_span_at_least(0))) ||
           (sg_span_has_high(row->span) &&
            add_lemma(relaxed, p, row->span.high, multiplier, sg_span_at_most(0)));
}

static bool refine(relaxation *relaxed, const sg_system *system) {
    const sg_form *products = relaxed->products;
    uint32_t added = 0;
    for (uint32_t i = products->count;
         i-- > 0 && sg_work_spend(relaxed->linear.work, system->count);) {
        for (uint32_t j = 0; j < system->count && added < MAX_LEMMAS_PER_REFINEMENT; j++) {
            added += multiply_row(relaxed, &system->rows[j], products->terms[i].monomial);
        }
    }
    return added > 0;
}

static sg_outcome solve_and_refine(sg_problem *problem, const sg_system *system,
                                   relaxation *relaxed, uint32_t refinements) {
    add_rows(relaxed, system);
    for (uint32_t round = 0;; round++) {
        /* Lemmas can make projection explode, and branching may well do without them. */
        uint64_t limit = sg_work_share(problem->work, round == 0 ? 4 : 16);
        sg_outcome outcome = sg_omega_solve(&relaxed->linear, &relaxed->rows);
        problem->work->limit = limit;
        if (outcome != SG_SOLVABLE) {
            problem->conflict = relaxed->linear.conflict;
            return outcome;
        }
        memcpy(problem->values, relaxed->linear.values, problem->size * sizeof *problem->values);
        if (satisfies(system, problem->values)) {
            return SG_SOLVABLE;
        }
        if (round == refinements || !refine(relaxed, system)) {
            return SG_UNDECIDED;
        }
    }
}

sg_outcome sg_relax_solve(sg_problem *problem, const sg_system *system, uint32_t refinements) {
    sg_work *work = problem->work;
    sg_cursor mark = sg_work_mark(work);
    relaxation relaxed = {.linear = {.work = work},
                          .products = number_products(work, system, problem->size),
                          .spans = sg_bounds_read(problem, system)};
    sg_outcome outcome = SG_UNDECIDED;
    if (relaxed.products != NULL && relaxed.spans != NULL) {
        relaxed.linear.size = problem->size + relaxed.products->count;
        relaxed.linear.values = sg_work_take(work, relaxed.linear.size, sizeof(sg_int));
    }
    if (relaxed.linear.values != NULL) {
        outcome = solve_and_refine(problem, system, &relaxed, refinements);
    }
    sg_work_release(work, mark);
    return outcome;
}
