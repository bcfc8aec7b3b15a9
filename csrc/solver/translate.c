/* Every atom becomes a variable, with a formula that defines it. Few opaque atoms have one. */
#include "solver/translate.h"

#include "solver/basis.h"
#include "solver/interval.h"
#include "solver/opaque.h"

typedef struct {
    sg_solver *solver;
    sg_work *work;
    sg_basis basis;
    sg_cases cases;
    uint32_t walk;
    bool has_products;
    bool drops_far_bounds, has_far_bounds;
} translation;

static const sg_formula *at_least(translation *t, const sg_form *p, sg_int low) {
    return sg_formula_row(t->work, p, sg_span_at_least(low));
}

static const sg_formula *at_most(translation *t, const sg_form *p, sg_int high) {
    return sg_formula_row(t->work, p, sg_span_at_most(high));
}

static const sg_formula *equal_to(translation *t, const sg_form *p, sg_int value) {
    return sg_formula_row(t->work, p, sg_span_point(value));
}

static const sg_formula *both(translation *t, const sg_formula *a, const sg_formula *b) {
    return sg_formula_pair(t->work, SG_FORMULA_ALL, a, b);
}

static const sg_formula *either(translation *t, const sg_formula *a, const sg_formula *b) {
    return sg_formula_pair(t->work, SG_FORMULA_ANY, a, b);
}

static const sg_form *variable_form(translation *t, uint32_t variable) {
    return variable == 0 ? NULL : sg_form_of_term(t->work, 1, variable, 0);
}

static const sg_form *minus(translation *t, const sg_form *p, sg_expr e) {
    return sg_form_combine(t->work, 1, p, -1, sg_basis_form(&t->basis, e));
}

SG_OUT_OF_LINE static const sg_formula *relation(translation *t, const sg_node *node, bool wanted) {
    const sg_form *p = sg_basis_form(&t->basis, node->args[0]);
    if (node->kind == SG_GE) {
        return wanted ? at_least(t, p, 0) : at_most(t, p, -1);
    }
    if ((node->kind == SG_EQ) == wanted) {
        return equal_to(t, p, 0);
    }
    return either(t, at_least(t, p, 1), at_most(t, p, -1));
}

static const sg_formula *condition(translation *t, sg_expr e, bool wanted);

/* Junctions share their arguments, so each is remembered. */
static const sg_formula *junction(translation *t, const sg_node *node, bool wanted) {
    sg_note *note = sg_state_note(t->solver, node->self);
    if (note->walk == t->walk + wanted) {
        return note->formula;
    }
    sg_formula_kind kind = (node->kind == SG_AND) == wanted ? SG_FORMULA_ALL : SG_FORMULA_ANY;
    sg_formula *formula =
        sg_work_spend(t->work, 1) ? sg_formula_new(t->work, kind, node->count) : NULL;
    for (uint32_t i = 0; formula != NULL && i < node->count; i++) {
        formula->parts[i] = condition(t, node->args[i], wanted);
    }
    note->walk = t->walk + wanted;
    note->formula = formula;
    return formula;
}

static const sg_formula *condition(translation *t, sg_expr e, bool wanted) {
    const sg_node *node = sg_state_node(t->solver, e);
    switch (node->kind) {
    case SG_BOOL:
        return equal_to(t, sg_form_new(t->work, e == SG_TRUE, 0), wanted);
    case SG_GE:
    case SG_EQ:
    case SG_NE:
        return relation(t, node, wanted);
    case SG_AND:
    case SG_OR:
        return junction(t, node, wanted);
    case SG_NOT:
        return condition(t, node->args[0], !wanted);
    default:
        return equal_to(t, variable_form(t, sg_basis_variable(&t->basis, e)), wanted);
    }
}

/* The remainder lies between 0 and the divisor, on the divisor's side. Where the divisor is zero
 * the quotient is left free. */
static const sg_formula *define_quotient(translation *t, const sg_node *node, const sg_form *q) {
    const sg_form *divisor = sg_basis_form(&t->basis, node->args[1]);
    const sg_form *remainder = sg_form_combine(t->work, 1, sg_basis_form(&t->basis, node->args[0]),
                                               -1, sg_form_multiply(t->work, divisor, q));
    if (divisor != NULL && divisor->count == 0) {
        return sg_formula_row(t->work, remainder, (sg_span){0, divisor->constant - 1});
    }
    const sg_form *room = sg_form_combine(t->work, 1, divisor, -1, remainder);
    sg_span span = sg_interval_of(t->solver, node->args[1]);
    const sg_formula *positive =
        both(t, at_least(t, divisor, 1), both(t, at_least(t, remainder, 0), at_least(t, room, 1)));
    const sg_formula *negative =
        both(t, at_most(t, divisor, -1), both(t, at_most(t, remainder, 0), at_most(t, room, -1)));
    const sg_formula *nonzero = span.low >= 0    ? positive
                                : span.high <= 0 ? negative
                                                 : either(t, positive, negative);
    return sg_span_holds(span, 0) ? either(t, nonzero, equal_to(t, divisor, 0)) : nonzero;
}

static const sg_form *sum_of(translation *t, const sg_expr *args, uint32_t count) {
    if (count == 1) {
        return sg_basis_form(&t->basis, args[0]);
    }
    const sg_form *first_half = sum_of(t, args, count / 2);
    return sg_form_combine(t->work, 1, first_half, 1,
                           sum_of(t, args + count / 2, count - count / 2));
}

/* A max exceeds its own lower bound by no more than its arguments together exceed theirs. That
 * often spares a split, and a sum of many clamps cannot afford to split each. */
static void bound_max_from_above(translation *t, const sg_node *node, const sg_form *max) {
    sg_span lows = sg_span_point(0);
    sg_int greatest_low = -SG_INFINITY;
    for (uint32_t i = 0; i < node->count; i++) {
        sg_int low = sg_interval_of(t->solver, node->args[i]).low;
        if (low == -SG_INFINITY) {
            return;
        }
        greatest_low = low > greatest_low ? low : greatest_low;
        lows = sg_span_shift(lows, low);
    }
    sg_span allowed = sg_span_add(sg_span_at_most(greatest_low), sg_span_negate(lows));
    const sg_form *sum = sum_of(t, node->args, node->count);
    sg_system_add(t->work, &t->cases.system, sg_form_combine(t->work, 1, max, -1, sum), allowed, 0);
}

static const sg_formula *define_max(translation *t, const sg_node *node, const sg_form *max) {
    sg_formula *is_one_of = sg_formula_new(t->work, SG_FORMULA_ANY, node->count);
    for (uint32_t i = 0; is_one_of != NULL && i < node->count; i++) {
        const sg_form *excess = minus(t, max, node->args[i]);
        sg_system_add(t->work, &t->cases.system, excess, sg_span_at_least(0), 0);
        is_one_of->parts[i] = at_most(t, excess, 0);
    }
    bound_max_from_above(t, node, max);
    return is_one_of;
}

static const sg_formula *define_choice(translation *t, const sg_node *node, const sg_form *value) {
    const sg_formula *sides[2];
    for (uint32_t i = 0; i < 2; i++) {
        const sg_formula *taken = condition(t, node->args[0], i == 0);
        sides[i] = both(t, taken, equal_to(t, minus(t, value, node->args[1 + i]), 0));
    }
    return either(t, sides[0], sides[1]);
}

/* Sizes are padded to 2**x.bit_length(), which is above x and at most 2*x + 1. */
static const sg_formula *bound_next_power(translation *t, sg_expr x, const sg_form *power) {
    const sg_form *excess = minus(t, power, x);
    const sg_formula *is_negative = at_most(t, sg_basis_form(&t->basis, x), -1);
    return both(t, at_least(t, excess, 1),
                either(t, is_negative, at_most(t, minus(t, excess, x), 1)));
}

static void define(translation *t, uint32_t variable) {
    const sg_node *node = sg_state_node(t->solver, t->basis.atoms[variable]);
    const sg_form *p = variable_form(t, variable);
    const sg_formula *definition = NULL;
    if (node->kind == SG_FLOORDIV) {
        definition = define_quotient(t, node, p);
    } else if (node->kind == SG_MAX) {
        definition = define_max(t, node, p);
    } else if (node->kind == SG_ITE) {
        definition = define_choice(t, node, p);
    } else if (sg_opaque_below_next_power(t->solver, node) != SG_NONE) {
        definition = bound_next_power(t, sg_opaque_below_next_power(t->solver, node), p);
    }
    sg_cases_require(t->work, &t->cases, definition, 0);
    /* In a linear problem the definition of a quotient implies its interval. */
    sg_span span = node->kind != SG_FLOORDIV || t->has_products
                       ? t->basis.spans[variable]
                       : sg_state_note(t->solver, node->self)->known.span;
    sg_span near = sg_span_without_far_ends(span);
    t->has_far_bounds |= !sg_span_within(near, span);
    sg_system_add(t->work, &t->cases.system, p, t->drops_far_bounds ? near : span, 0);
}

static void require(translation *t, sg_expr e, bool wanted) {
    t->has_products |= sg_state_node(t->solver, e)->flags & SG_HAS_NONLINEAR;
    sg_cases_require(t->work, &t->cases, condition(t, e, wanted), 0);
}

static sg_outcome solve(translation *t) {
    sg_problem problem = {.work = t->work, .size = t->basis.size};
    problem.values = sg_work_take_zeroed(t->work, problem.size, sizeof *problem.values);
    if (problem.values == NULL) {
        return SG_UNDECIDED;
    }
    bool used_products = false;
    sg_outcome outcome = sg_cases_solve(&problem, &t->cases, t->has_products, &used_products);
    sg_state_reach(t->solver, used_products ? SG_RUNG_PRODUCTS : SG_RUNG_LINEAR);
    for (uint32_t v = 1; outcome == SG_SOLVABLE && v < problem.size; v++) {
        const sg_node *atom = sg_state_node(t->solver, t->basis.atoms[v]);
        if (atom->kind == SG_SYMBOL) {
            sg_witness_move(t->solver, atom->symbol, problem.values[v]);
        }
    }
    return outcome;
}

static sg_outcome translate_and_solve(translation *t, sg_goal goal, const sg_list *facts) {
    sg_solver *solver = t->solver;
    t->basis = sg_basis_open(solver);
    t->cases = (sg_cases){0};
    t->walk = sg_state_stamp(solver);
    sg_state_stamp(solver); /* one for each truth value */
    require(t, goal.condition, goal.wanted);
    for (uint32_t i = 0; i < facts->count && sg_work_spend(t->work, 1); i++) {
        require(t, solver->facts.items[facts->items[i]].condition, true);
    }
    for (uint32_t v = 1; v < t->basis.size && sg_work_spend(t->work, 1); v++) {
        define(t, v);
    }
    sg_outcome outcome = sg_work_spend(t->work, 1) ? solve(t) : SG_UNDECIDED;
    sg_basis_close(&t->basis);
    return outcome;
}

sg_outcome sg_translate_and_solve(sg_solver *solver, sg_goal goal, const sg_list *facts) {
    translation t = {.solver = solver, .work = &solver->work};
    sg_outcome outcome = translate_and_solve(&t, goal, facts);
    if (outcome == SG_UNDECIDED && t.has_far_bounds) { /* they may have caused an overflow */
        t.drops_far_bounds = true;
        outcome = translate_and_solve(&t, goal, facts);
    }
    return outcome;
}
