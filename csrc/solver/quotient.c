/* Each rule stands beside its identity. All take the divisor to be nonzero. */
#include "solver/quotient.h"

#include "solver/basis.h"
#include "solver/engine/factor.h"
#include "solver/interval.h"

enum { MAX_ATOMS_TO_FACTOR = 24 };

sg_expr sg_quotient_remainder(sg_solver *solver, const sg_node *quotient) {
    sg_expr multiple = sg_expr_mul(solver->arena, quotient->args[1], quotient->self);
    return sg_state_built(solver, sg_expr_sub(solver->arena, quotient->args[0], multiple), SG_NONE);
}

static sg_expr floordiv_of_forms(const sg_basis *basis, const sg_form *a, const sg_form *b) {
    sg_expr top = sg_basis_expr(basis, a);
    sg_expr bottom = sg_basis_expr(basis, b);
    if (top == SG_NONE || bottom == SG_NONE) {
        return SG_NONE;
    }
    return sg_state_built(basis->solver, sg_expr_floordiv(basis->solver->arena, top, bottom),
                          SG_NONE);
}

/* (b*q + r)//b == q + r//b, taken where r is the shorter. */
static sg_expr divide_out(const sg_basis *basis, const sg_form *a, const sg_form *b) {
    const sg_form *remainder;
    const sg_form *quotient = sg_form_divide(&basis->solver->work, a, b, &remainder);
    if (quotient == NULL || remainder->count >= a->count) {
        return SG_NONE;
    }
    sg_expr whole = sg_basis_expr(basis, quotient);
    sg_expr rest = floordiv_of_forms(basis, remainder, b);
    if (whole == SG_NONE || rest == SG_NONE) {
        return SG_NONE;
    }
    return sg_state_built(basis->solver, sg_expr_add(basis->solver->arena, whole, rest), SG_NONE);
}

/* (f*a)//(f*b) == a//b */
static sg_expr cancel(const sg_basis *basis, const sg_form *a, const sg_form *b,
                      const sg_form *factor) {
    sg_work *work = &basis->solver->work;
    const sg_form *top = sg_factor_out(work, a, factor);
    const sg_form *bottom = top == NULL ? NULL : sg_factor_out(work, b, factor);
    return bottom == NULL ? SG_NONE : floordiv_of_forms(basis, top, bottom);
}

static sg_expr cancel_common_factor(const sg_basis *basis, const sg_form *a, const sg_form *b) {
    sg_work *work = &basis->solver->work;
    sg_expr result = cancel(basis, a, b, sg_factor_primitive(work, b));
    for (uint32_t v = 1; result == SG_NONE && v < basis->size && v <= MAX_ATOMS_TO_FACTOR; v++) {
        const sg_form *with_variable = sg_factor_out(work, b, sg_factor_beside(work, b, v));
        result = cancel(basis, a, b, sg_factor_primitive(work, with_variable));
    }
    return result;
}

static sg_expr divide_polynomials(sg_solver *solver, const sg_node *node) {
    sg_basis basis = sg_basis_open(solver);
    const sg_form *a = sg_basis_form(&basis, node->args[0]);
    const sg_form *b = sg_basis_form(&basis, node->args[1]);
    sg_expr result = SG_NONE;
    if (a != NULL && b != NULL && a->count > 0) {
        result = divide_out(&basis, a, b);
        result = result != SG_NONE ? result : cancel_common_factor(&basis, a, b);
    }
    sg_basis_close(&basis);
    return result;
}

/* a//b == k where k*b <= a < (k + 1)*b. One side is known when k is an end of the interval. */
static sg_expr pin_to_end(sg_solver *solver, const sg_node *node) {
    sg_arena *arena = solver->arena;
    sg_span span = sg_interval_of(solver, node->self);
    sg_expr a = node->args[0];
    sg_expr b = node->args[1];
    if (sg_int_is_small(span.low)) {
        sg_expr above = sg_expr_affine(arena, span.low + 1, b, 0);
        if (sg_interval_of(solver, sg_expr_sub(arena, above, a)).low > 0) {
            return sg_state_built(solver, sg_expr_int(arena, span.low), SG_NONE);
        }
    }
    if (sg_int_is_small(span.high)) {
        sg_expr below = sg_expr_affine(arena, span.high, b, 0);
        if (sg_interval_of(solver, sg_expr_sub(arena, a, below)).low >= 0) {
            return sg_state_built(solver, sg_expr_int(arena, span.high), SG_NONE);
        }
    }
    return SG_NONE;
}

/* (a//b + k)//c == (a + k*b)//(b*c), for c > 0 */
static sg_expr merge_nested(sg_solver *solver, const sg_node *node) {
    sg_arena *arena = solver->arena;
    sg_poly top = sg_expr_poly(arena, node->args[0]);
    const sg_node *inner = top.count == 1 ? sg_state_node(solver, top.monomials[0]) : NULL;
    if (inner == NULL || inner->kind != SG_FLOORDIV || top.coefficients[0] != 1) {
        return SG_NONE;
    }
    sg_expr a =
        sg_expr_add(arena, inner->args[0], sg_expr_affine(arena, top.constant, inner->args[1], 0));
    sg_expr b = sg_expr_mul(arena, inner->args[1], node->args[1]);
    return sg_state_built(solver, sg_expr_floordiv(arena, a, b), SG_NONE);
}

/* a//(c*(m//d)) == (a*d)//(c*m) where d divides m, taken where that cancels the divisor away. */
static sg_expr invert_exact_divisor(sg_solver *solver, const sg_node *node) {
    sg_arena *arena = solver->arena;
    uint32_t count;
    const sg_expr *atoms =
        sg_expr_factors(arena, sg_expr_poly(arena, node->args[1]).monomials[0], &count);
    for (uint32_t i = 0; i < count; i++) {
        if (sg_state_note(solver, atoms[i])->known.multiple == SG_NONE) {
            continue;
        }
        sg_expr d = sg_state_node(solver, atoms[i])->args[1];
        sg_expr bottom = sg_state_built(solver, sg_expr_mul(arena, node->args[1], d), SG_NONE);
        if (bottom == SG_NONE) {
            break;
        }
        bottom = sg_rewrite(solver, bottom);
        sg_expr result = sg_expr_floordiv(arena, sg_expr_mul(arena, node->args[0], d), bottom);
        if (sg_state_built(solver, result, SG_NONE) != SG_NONE &&
            sg_state_node(solver, result)->depth < node->depth) {
            return result;
        }
    }
    return SG_NONE;
}

sg_expr sg_quotient_rewrite(sg_solver *solver, const sg_node *node) {
    if (!(node->flags & SG_HAS_NONLINEAR)) {
        return node->self;
    }
    bool is_symbolic = sg_expr_poly(solver->arena, node->args[1]).count > 0;
    bool is_positive = sg_interval_of(solver, node->args[1]).low > 0;
    sg_expr result = is_symbolic ? divide_polynomials(solver, node) : SG_NONE;
    if (result == SG_NONE && is_symbolic) {
        result = invert_exact_divisor(solver, node);
    }
    if (result == SG_NONE && is_symbolic && is_positive) {
        result = pin_to_end(solver, node);
    }
    if (result == SG_NONE && is_positive) {
        result = merge_nested(solver, node);
    }
    return result != SG_NONE ? result : node->self;
}

static sg_expr cancel_quotient(sg_basis *basis, const sg_form *p, uint32_t variable,
                               sg_rewriter multiple_of) {
    sg_solver *solver = basis->solver;
    sg_work *work = &solver->work;
    const sg_node *atom = sg_state_node(solver, basis->atoms[variable]);
    if (atom->kind != SG_FLOORDIV) {
        return SG_NONE;
    }
    const sg_form *rest;
    const sg_form *cofactor = sg_form_split(work, p, variable, &rest);
    const sg_form *times = sg_factor_out(work, cofactor, sg_basis_form(basis, atom->args[1]));
    sg_expr multiple = times == NULL ? SG_NONE : multiple_of(solver, atom->self);
    if (multiple == SG_NONE) {
        return SG_NONE;
    }
    const sg_form *product = sg_form_multiply(work, times, sg_basis_form(basis, multiple));
    return sg_basis_expr(basis, sg_form_combine(work, 1, rest, 1, product));
}

static bool has_quotient(const sg_solver *solver, const sg_node *node) {
    for (uint32_t i = 0; i < node->count; i++) {
        const sg_node *arg = sg_state_node(solver, node->args[i]);
        if (arg->kind == SG_FLOORDIV || (arg->kind == SG_PRODUCT && has_quotient(solver, arg))) {
            return true;
        }
    }
    return false;
}

sg_expr sg_quotient_cancel(sg_solver *solver, const sg_node *node, sg_rewriter multiple_of) {
    if (!has_quotient(solver, node)) {
        return node->self;
    }
    sg_basis basis = sg_basis_open(solver);
    const sg_form *p = sg_basis_form(&basis, node->self);
    sg_expr result = SG_NONE;
    for (uint32_t v = basis.size;
         result == SG_NONE && --v > 0 && sg_work_spend(&solver->work, 1);) {
        result = cancel_quotient(&basis, p, v, multiple_of);
    }
    sg_basis_close(&basis);
    return result != SG_NONE ? result : node->self;
}
