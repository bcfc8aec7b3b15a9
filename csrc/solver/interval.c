/* A sum is bounded term by term, and then by what that misses: a remainder in it, products that
 * cancel, the congruence of its coefficients, and any fact about a multiple of the same sum. */
#include "solver/interval.h"

#include "solver/basis.h"
#include "solver/engine/bounds.h"
#include "solver/opaque.h"

enum { MAX_TERMS_TO_REFINE = 48, MAX_NARROWING_DEPTH = 12 };

/* The common factor of the coefficients, with the sign of the first. */
static sg_int signed_content(const sg_poly *poly) {
    sg_int content = sg_int_abs(poly->coefficients[0]);
    for (uint32_t i = 1; i < poly->count && content != 1; i++) {
        content = sg_int_gcd(content, poly->coefficients[i]);
    }
    return poly->coefficients[0] < 0 ? -content : content;
}

/* (poly - its constant) / content: facts about a sum are kept under this one handle. */
static sg_expr primitive_part(sg_solver *solver, const sg_poly *poly, sg_int content) {
    if (poly->count == 1) {
        return poly->monomials[0];
    }
    sg_sum sum;
    sg_sum_init(&sum, solver->arena);
    for (uint32_t i = 0; i < poly->count; i++) {
        sg_sum_add(&sum, sg_int_floordiv(poly->coefficients[i], content), poly->monomials[i]);
    }
    return sg_state_built(solver, sg_sum_finish(&sum), SG_NONE);
}

/* With q = n//d for a constant d, writes d*q as n - r, if that adds no term to `*p`. `*p` may have
 * to be scaled up for it, which is noted in `*scale`. */
static void expose_remainder(sg_basis *basis, uint32_t quotient, const sg_form **p, sg_int *scale) {
    sg_work *work = &basis->solver->work;
    const sg_node *node = sg_state_node(basis->solver, basis->atoms[quotient]);
    sg_int coefficient = sg_form_coefficient(*p, quotient);
    sg_int divisor;
    if (node->kind != SG_FLOORDIV || coefficient == 0 ||
        !sg_expr_as_int(basis->solver->arena, node->args[1], &divisor)) {
        return;
    }
    uint32_t remainder = sg_basis_fresh_variable(basis, (sg_span){0, divisor - 1});
    sg_form *parts = remainder == 0 ? NULL : sg_form_new(work, 0, 2);
    if (parts == NULL) {
        return;
    }
    sg_form_append(parts, divisor, quotient);
    sg_form_append(parts, 1, remainder);
    const sg_form *zero = sg_form_combine(work, 1, sg_basis_form(basis, node->args[0]), -1, parts);
    sg_int common = sg_int_gcd(coefficient, divisor);
    sg_int factor = sg_int_floordiv(divisor, common);
    const sg_form *exposed =
        sg_form_combine(work, factor, *p, sg_int_floordiv(coefficient, common), zero);
    sg_int scaled;
    if (exposed != NULL && exposed->count <= (*p)->count && sg_int_mul(*scale, factor, &scaled)) {
        *p = exposed;
        *scale = scaled;
    }
}

static sg_span refined_span(sg_solver *solver, sg_expr e) {
    sg_basis basis = sg_basis_open(solver);
    const sg_form *p = sg_basis_form(&basis, e);
    sg_span span = SG_ALL_INTEGERS;
    if (p != NULL && !sg_form_is_linear(p)) {
        span = sg_bounds_of_shifted(&solver->work, p, basis.spans, basis.size);
    } else if (p != NULL) {
        sg_int scale = 1;
        for (uint32_t v = basis.size; --v > 0;) {
            expose_remainder(&basis, v, &p, &scale);
        }
        span = sg_span_unscale(sg_form_span(p, basis.spans), scale);
    }
    sg_basis_close(&basis);
    return span;
}

/* Sharpens `span`, which is that of the sum `e` term by term. */
static sg_span sharpen_sum(sg_solver *solver, sg_expr e, sg_span span) {
    sg_poly poly = sg_expr_poly(solver->arena, e);
    bool has_fact = true;
    bool may_cancel = false;
    unsigned signs = 0;
    for (uint32_t i = 0; i < poly.count; i++) {
        const sg_note *note = sg_state_note(solver, poly.monomials[i]);
        sg_kind kind = sg_state_node(solver, poly.monomials[i])->kind;
        has_fact &= note->in_bounded_sum;
        may_cancel |= kind == SG_PRODUCT || kind == SG_FLOORDIV;
        signs |= sg_interval_of(solver, poly.monomials[i]).low < 0 ? 3
                 : poly.coefficients[i] < 0                        ? 2
                                                                   : 1;
    }
    may_cancel &= signs == 3 && poly.count <= MAX_TERMS_TO_REFINE;
    if (!may_cancel && !has_fact) {
        return span;
    }
    if (may_cancel) {
        span = sg_span_meet(span, refined_span(solver, e));
    }
    sg_int content = signed_content(&poly);
    sg_span inner = sg_span_unscale(sg_span_shift(span, -poly.constant), content);
    sg_expr primitive = has_fact ? primitive_part(solver, &poly, content) : SG_NONE;
    if (primitive != SG_NONE) {
        inner = sg_span_meet(inner, sg_state_note(solver, primitive)->known.span);
    }
    return sg_span_meet(span, sg_span_shift(sg_span_scale(inner, content), poly.constant));
}

static sg_span of_sum(sg_solver *solver, const sg_node *node) {
    sg_span span = sg_span_point(node->constant);
    for (uint32_t i = 0; i < node->count; i++) {
        sg_span monomial = sg_interval_of(solver, node->args[i]);
        span = sg_span_add(span, sg_span_scale(monomial, node->coefficients[i]));
    }
    return node->count > 1 ? sharpen_sum(solver, node->self, span) : span;
}

static sg_span of_product(sg_solver *solver, const sg_node *node) {
    sg_span span = sg_span_point(1);
    for (uint32_t start = 0, end = 0; start < node->count; start = end) {
        while (end < node->count && node->args[end] == node->args[start]) {
            end++;
        }
        sg_span atom = sg_interval_of(solver, node->args[start]);
        span = sg_span_multiply(span, sg_span_power(atom, end - start));
    }
    return span;
}

static sg_span of_max(sg_solver *solver, const sg_node *node) {
    sg_span span = sg_span_point(-SG_INFINITY);
    for (uint32_t i = 0; i < node->count; i++) {
        sg_span arg = sg_interval_of(solver, node->args[i]);
        span.low = arg.low > span.low ? arg.low : span.low;
        span.high = arg.high > span.high ? arg.high : span.high;
    }
    return span;
}

static sg_span of_pair(sg_solver *solver, const sg_expr *args, sg_span (*join)(sg_span, sg_span)) {
    sg_span first = sg_interval_of(solver, args[0]);
    return join(first, sg_interval_of(solver, args[1]));
}

static sg_span compute(sg_solver *solver, const sg_node *node) {
    if (node->type == SG_TYPE_BOOL) {
        return (sg_span){0, 1};
    }
    switch (node->kind) {
    case SG_POLY:
        return of_sum(solver, node);
    case SG_PRODUCT:
        return of_product(solver, node);
    case SG_FLOORDIV:
        return of_pair(solver, node->args, sg_span_floordiv);
    case SG_MAX:
        return of_max(solver, node);
    case SG_ITE:
        return of_pair(solver, node->args + 1, sg_span_hull);
    case SG_OPAQUE:
        return sg_opaque_span(solver, node);
    default:
        return SG_ALL_INTEGERS;
    }
}

SG_OUT_OF_LINE static void remember(sg_solver *solver, const sg_node *node, sg_note *note) {
    sg_work_spend(&solver->work, 1 + (uint64_t)node->count);
    sg_span span = compute(solver, node);
    note->span = sg_span_meet(span, note->known.span);
    note->span_epoch = solver->epoch;
}

/* The arguments go first, so that only this small frame recurses. */
static void bring_up_to_date(sg_solver *solver, const sg_node *node) {
    sg_note *note = sg_state_note(solver, node->self);
    if (note->span_epoch == solver->epoch || solver->work.failure != SG_OK) {
        return;
    }
    for (uint32_t i = 0; i < node->count; i++) {
        const sg_node *arg = sg_state_node(solver, node->args[i]);
        if (arg->count > 0) {
            bring_up_to_date(solver, arg);
        }
    }
    remember(solver, node, note);
}

sg_span sg_interval_of(sg_solver *solver, sg_expr e) {
    if (e == SG_NONE) {
        sg_state_built(solver, e, SG_NONE);
        return SG_ALL_INTEGERS;
    }
    const sg_node *node = sg_state_node(solver, e);
    if (node->kind == SG_POLY && node->count == 0) {
        return sg_span_point(node->constant);
    }
    sg_note *note = sg_state_note(solver, e);
    if (node->kind == SG_SYMBOL) {
        return note->known.span;
    }
    if (note->span_epoch != solver->epoch) {
        bring_up_to_date(solver, node);
    }
    return solver->work.failure == SG_OK ? note->span : SG_ALL_INTEGERS;
}

typedef struct {
    sg_solver *solver;
    sg_list *pinned;
} narrowing;

static bool narrow(const narrowing *run, sg_expr e, sg_span span, uint32_t depth);

static bool narrow_atoms(const narrowing *run, sg_expr e, sg_span span, uint32_t depth) {
    sg_basis basis = sg_basis_open(run->solver);
    const sg_form *p = sg_basis_form(&basis, e);
    bool changed = false;
    bool possible = sg_bounds_narrow(&run->solver->work, p, span, basis.spans, &changed);
    for (uint32_t v = 1; possible && changed && v < basis.size; v++) {
        possible = narrow(run, basis.atoms[v], basis.spans[v], depth);
    }
    basis.mark = sg_work_mark(&run->solver->work); /* keeps the memory: `pinned` may have grown */
    sg_basis_close(&basis);
    return possible;
}

static bool narrow_arguments(const narrowing *run, const sg_node *node, sg_span span,
                             uint32_t depth) {
    sg_int divisor;
    if (node->kind == SG_POLY || node->kind == SG_PRODUCT) {
        return narrow_atoms(run, node->self, span, depth);
    }
    if (node->kind == SG_FLOORDIV && sg_expr_as_int(run->solver->arena, node->args[1], &divisor)) {
        span = sg_span_add(sg_span_scale(span, divisor), (sg_span){0, divisor - 1});
        return narrow(run, node->args[0], span, depth);
    }
    bool possible = true;
    for (uint32_t i = 0; node->kind == SG_MAX && possible && i < node->count; i++) {
        possible = narrow(run, node->args[i], sg_span_at_most(span.high), depth);
    }
    return possible;
}

static bool narrow(const narrowing *run, sg_expr e, sg_span span, uint32_t depth) {
    sg_solver *solver = run->solver;
    sg_span before = sg_interval_of(solver, e);
    span = sg_span_meet(span, before);
    sg_poly poly = sg_expr_poly(solver->arena, e);
    if (sg_span_is_empty(span) || sg_span_within(before, span) || poly.count == 0) {
        return !sg_span_is_empty(span);
    }
    sg_int content = signed_content(&poly);
    span = sg_span_unscale(sg_span_shift(span, -poly.constant), content);
    sg_expr primitive = primitive_part(solver, &poly, content);
    if (primitive == SG_NONE) {
        return true;
    }
    span = sg_span_meet(span, sg_state_note(solver, primitive)->known.span);
    if (sg_span_is_empty(span)) {
        return false;
    }
    sg_state_learn(solver, primitive)->span = span;
    sg_state_note(solver, primitive)->span_epoch = 0;
    for (uint32_t i = 0; poly.count > 1 && i < poly.count; i++) {
        sg_state_note(solver, poly.monomials[i])->in_bounded_sum = true;
    }
    const sg_node *node = sg_state_node(solver, primitive);
    if (node->kind == SG_SYMBOL && sg_span_is_point(span)) {
        sg_list_push(&solver->work, run->pinned, node->symbol);
    }
    return depth == MAX_NARROWING_DEPTH || !sg_work_spend(&solver->work, 1) ||
           narrow_arguments(run, node, span, depth + 1);
}

bool sg_interval_narrow(sg_solver *solver, sg_expr e, sg_span span, sg_list *pinned) {
    return narrow(&(narrowing){solver, pinned}, e, span, 0);
}
