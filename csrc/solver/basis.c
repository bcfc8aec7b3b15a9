#include "solver/basis.h"

#include <string.h>

#include "solver/interval.h"

sg_basis sg_basis_open(sg_solver *solver) {
    return (sg_basis){.solver = solver, .mark = sg_work_mark(&solver->work), .size = 1};
}

void sg_basis_close(sg_basis *basis) {
    for (uint32_t v = 1; v < basis->size; v++) {
        if (basis->atoms[v] != SG_NONE) {
            sg_state_note(basis->solver, basis->atoms[v])->variable = basis->outer_numbers[v];
        }
    }
    sg_work_release(&basis->solver->work, basis->mark);
}

static bool grow(sg_basis *basis) {
    size_t capacity = 2 * (size_t)basis->size + 10;
    sg_span *spans = sg_work_take(&basis->solver->work, capacity,
                                  sizeof(sg_span) + sizeof(sg_expr) + sizeof(uint32_t));
    if (spans == NULL) {
        return false;
    }
    sg_expr *atoms = (void *)(spans + capacity);
    uint32_t *outer_numbers = atoms + capacity;
    if (basis->capacity > 0) {
        memcpy(spans, basis->spans, basis->size * sizeof *spans);
        memcpy(atoms, basis->atoms, basis->size * sizeof *atoms);
        memcpy(outer_numbers, basis->outer_numbers, basis->size * sizeof *outer_numbers);
    }
    basis->spans = spans;
    basis->atoms = atoms;
    basis->outer_numbers = outer_numbers;
    basis->capacity = (uint32_t)capacity;
    return true;
}

uint32_t sg_basis_fresh_variable(sg_basis *basis, sg_span span) {
    if (basis->size == SG_LAST_VARIABLE || (basis->size >= basis->capacity && !grow(basis))) {
        return 0;
    }
    basis->atoms[basis->size] = SG_NONE;
    basis->spans[basis->size] = span;
    return basis->size++;
}

uint32_t sg_basis_variable(sg_basis *basis, sg_expr atom) {
    sg_note *note = sg_state_note(basis->solver, atom);
    uint32_t variable = note->variable;
    if (variable != 0 && variable < basis->size && basis->atoms[variable] == atom) {
        return variable;
    }
    variable = sg_basis_fresh_variable(basis, sg_interval_of(basis->solver, atom));
    if (variable != 0) {
        basis->atoms[variable] = atom;
        basis->outer_numbers[variable] = note->variable;
        note->variable = variable;
    }
    return variable;
}

/* A product of too many atoms for a monomial is a variable of its own. */
static sg_monomial monomial_of(sg_basis *basis, sg_expr e) {
    const sg_node *node = sg_state_node(basis->solver, e);
    if (node->kind != SG_PRODUCT || node->count > SG_FORM_MAX_DEGREE) {
        return sg_basis_variable(basis, e);
    }
    sg_monomial product = 0;
    for (uint32_t i = 0; i < node->count; i++) {
        uint32_t variable = sg_basis_variable(basis, node->args[i]);
        if (variable == 0) {
            return 0;
        }
        product = sg_monomial_multiply(product, variable);
    }
    return product;
}

const sg_form *sg_basis_form(sg_basis *basis, sg_expr e) {
    sg_poly poly = sg_expr_poly(basis->solver->arena, e);
    sg_form *p = sg_form_new(&basis->solver->work, poly.constant, poly.count);
    for (uint32_t i = 0; p != NULL && i < poly.count; i++) {
        sg_monomial monomial = monomial_of(basis, poly.monomials[i]);
        if (monomial == 0) {
            return NULL;
        }
        sg_form_append(p, poly.coefficients[i], monomial);
    }
    return sg_form_collect(p);
}

sg_expr sg_basis_expr(const sg_basis *basis, const sg_form *p) {
    if (p == NULL) {
        return SG_NONE;
    }
    sg_arena *arena = basis->solver->arena;
    sg_sum sum;
    sg_sum_init(&sum, arena);
    sg_sum_add(&sum, p->constant, SG_ONE);
    for (const sg_form_term *term = p->terms; term < p->terms + p->count; term++) {
        sg_expr product = basis->atoms[sg_monomial_first(term->monomial)];
        for (sg_monomial m = sg_monomial_rest(term->monomial); m != 0; m = sg_monomial_rest(m)) {
            product = sg_expr_mul(arena, product, basis->atoms[sg_monomial_first(m)]);
        }
        sg_sum_add(&sum, term->coefficient, product);
    }
    return sg_state_built(basis->solver, sg_sum_finish(&sum), SG_NONE);
}
