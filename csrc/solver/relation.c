#include "solver/relation.h"

#include "solver/basis.h"
#include "solver/engine/factor.h"
#include "solver/interval.h"

enum { MAX_ATOMS_TO_FACTOR = 24 };

/* Where the relation puts its polynomial; for p != 0, where its negation does. */
static sg_span span_of(const sg_node *relation) {
    return relation->kind == SG_GE ? sg_span_at_least(0) : sg_span_point(0);
}

/* The relation restated as `quotient` in `span`, or SG_NONE if that is not a single relation. */
static sg_expr restate(sg_solver *solver, const sg_node *relation, sg_expr quotient, sg_span span) {
    sg_arena *arena = solver->arena;
    sg_expr result = SG_FALSE;
    if (sg_span_is_point(span)) {
        result = sg_expr_relation(arena, SG_EQ, sg_expr_affine(arena, 1, quotient, -span.low));
    } else if (!sg_span_is_empty(span)) {
        if (sg_span_has_low(span) == sg_span_has_high(span)) {
            return SG_NONE;
        }
        sg_int sign = sg_span_has_low(span) ? 1 : -1;
        sg_int end = sg_span_scale(span, sign).low;
        result = sg_expr_relation(arena, SG_GE, sg_expr_affine(arena, sign, quotient, -end));
    }
    result = relation->kind == SG_NE ? sg_expr_not(arena, result) : result;
    return sg_state_built(solver, result, SG_NONE);
}

static bool is_in_every_term(const sg_arena *arena, const sg_poly *poly, sg_expr atom) {
    bool found = true;
    for (uint32_t i = 0; found && i < poly->count; i++) {
        uint32_t count;
        const sg_expr *atoms = sg_expr_factors(arena, poly->monomials[i], &count);
        found = false;
        for (uint32_t j = 0; j < count; j++) {
            found |= atoms[j] == atom;
        }
    }
    return found;
}

/* This needs no forms, so it also serves products too long for them. */
static sg_expr drop_common_atom(sg_solver *solver, const sg_node *node) {
    sg_arena *arena = solver->arena;
    sg_poly poly = sg_expr_poly(arena, node->args[0]);
    uint32_t count;
    const sg_expr *atoms = sg_expr_factors(arena, poly.monomials[0], &count);
    for (uint32_t i = 0; i < count && (count > 1 || poly.count > 1); i++) {
        sg_span sizes = sg_interval_of(solver, atoms[i]);
        bool is_equivalent = false;
        sg_span span = SG_ALL_INTEGERS;
        if (!sg_span_holds(sizes, 0) && is_in_every_term(arena, &poly, atoms[i])) {
            span = sg_factor_quotient_span(span_of(node), sizes, sg_span_point(poly.constant),
                                           &is_equivalent);
        }
        if (is_equivalent) {
            sg_expr terms = sg_expr_affine(arena, 1, node->args[0], -poly.constant);
            return restate(solver, node, sg_expr_floordiv(arena, terms, atoms[i]), span);
        }
    }
    return SG_NONE;
}

static sg_expr drop_polynomial_factor(sg_solver *solver, const sg_node *node) {
    sg_basis basis = sg_basis_open(solver);
    const sg_form *p = sg_basis_form(&basis, node->args[0]);
    sg_expr result = SG_NONE;
    for (uint32_t v = 1; result == SG_NONE && v < basis.size && basis.size <= MAX_ATOMS_TO_FACTOR;
         v++) {
        sg_cut cut = sg_factor_cut(&solver->work, p, span_of(node), basis.spans, v);
        sg_expr quotient = cut.is_equivalent ? sg_basis_expr(&basis, cut.quotient) : SG_NONE;
        result = quotient == SG_NONE ? SG_NONE : restate(solver, node, quotient, cut.span);
    }
    sg_basis_close(&basis);
    return result;
}

sg_expr sg_relation_rewrite(sg_solver *solver, const sg_node *node) {
    sg_span span = sg_interval_of(solver, node->args[0]);
    if (sg_span_is_empty(sg_span_meet(span, span_of(node)))) {
        return node->kind == SG_NE ? SG_TRUE : SG_FALSE;
    }
    if (sg_span_within(span, span_of(node))) {
        return node->kind == SG_NE ? SG_FALSE : SG_TRUE;
    }
    if (!(node->flags & SG_HAS_NONLINEAR)) {
        return node->self;
    }
    sg_expr result = drop_common_atom(solver, node);
    result = result != SG_NONE ? result : drop_polynomial_factor(solver, node);
    return result != SG_NONE ? result : node->self;
}
