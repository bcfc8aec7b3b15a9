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

static bool is_too_large_for_forms(const sg_solver *solver, sg_expr p) {
    sg_poly poly = sg_expr_poly(solver->arena, p);
    bool too_large = poly.count >= MAX_ATOMS_TO_FACTOR;
    for (uint32_t i = 0; i < poly.count; i++) {
        const sg_node *monomial = sg_state_node(solver, poly.monomials[i]);
        too_large |= monomial->kind == SG_PRODUCT && monomial->count > SG_FORM_MAX_DEGREE;
    }
    return too_large;
}

/* This needs no forms, as the constructor of a quotient cancels an atom that is in every term. */
static sg_expr drop_common_atom(sg_solver *solver, const sg_node *node) {
    sg_arena *arena = solver->arena;
    sg_poly poly = sg_expr_poly(arena, node->args[0]);
    sg_expr terms = sg_expr_affine(arena, 1, node->args[0], -poly.constant);
    uint32_t count;
    const sg_expr *atoms = sg_expr_factors(arena, poly.monomials[0], &count);
    for (uint32_t i = 0; i < count && sg_work_spend(&solver->work, 8 * (uint64_t)poly.count); i++) {
        sg_span sizes = sg_interval_of(solver, atoms[i]);
        bool is_equivalent;
        sg_span span = sg_factor_quotient_span(span_of(node), sizes, sg_span_point(poly.constant),
                                               &is_equivalent);
        if (sg_span_holds(sizes, 0) || !is_equivalent) {
            continue;
        }
        sg_expr quotient = sg_expr_floordiv(arena, terms, atoms[i]);
        sg_expr product = sg_state_built(solver, sg_expr_mul(arena, quotient, atoms[i]), SG_NONE);
        if (product != SG_NONE && product == terms) {
            return restate(solver, node, quotient, span);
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
    sg_expr result = is_too_large_for_forms(solver, node->args[0])
                         ? drop_common_atom(solver, node)
                         : drop_polynomial_factor(solver, node);
    return result != SG_NONE ? result : node->self;
}
