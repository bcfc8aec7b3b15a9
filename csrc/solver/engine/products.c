/* Each node rebases the system, tries to refute its relaxation, tries to complete the relaxation's
 * solution into a true one, and otherwise branches on a factor. */
#include "solver/engine/products.h"

#include <string.h>

#include "solver/engine/bounds.h"
#include "solver/engine/omega.h"
#include "solver/engine/rebase.h"
#include "solver/engine/relax.h"

enum { REFINEMENTS = 3, NARROW_WIDTH = 8, LARGEST_MODULUS = 13, STEPS_BEFORE_HALVING = 2 };

typedef struct {
    sg_problem *problem;
    sg_effort effort;
    uint8_t *branched; /* by variable: how often on the path to this node */
} search;

/* Either `variable` runs through its residues, or `form` is at most `threshold` or above it. */
typedef struct {
    uint32_t variable;
    uint32_t modulus;
    const sg_form *form;
    sg_int threshold;
} branch;

static sg_outcome solve(const search *s, sg_system *system, uint32_t depth);

static sg_monomial first_product(const sg_system *system) {
    for (uint32_t i = 0; i < system->count; i++) {
        const sg_form *p = system->rows[i].form;
        if (!sg_form_is_linear(p)) {
            return p->terms[p->count - 1].monomial;
        }
    }
    return 0;
}

static uint32_t last_factor(sg_monomial m) {
    while (sg_monomial_is_product(m)) {
        m = sg_monomial_rest(m);
    }
    return sg_monomial_first(m);
}

/* Fixes factors at their guessed values until the system is linear, and solves that. */
static bool complete_guess(sg_problem *problem, const sg_system *system, const sg_int *guess,
                           bool fix_last) {
    sg_work *work = problem->work;
    sg_cursor mark = sg_work_mark(work);
    sg_system fixed = sg_system_copy(work, system);
    for (sg_monomial m; (m = first_product(&fixed)) != 0 && sg_work_spend(work, fixed.count);) {
        uint32_t variable = fix_last ? last_factor(m) : sg_monomial_first(m);
        sg_system_substitute(work, &fixed, variable, sg_form_new(work, guess[variable], 0), 0);
    }
    bool solved =
        sg_system_is_linear(&fixed) &&
        sg_system_conclude(problem, &fixed, sg_omega_solve(problem, &fixed)) == SG_SOLVABLE;
    sg_work_release(work, mark);
    return solved;
}

static bool complete_relaxation(sg_problem *problem, const sg_system *system) {
    sg_int *guess = sg_work_take(problem->work, problem->size, sizeof *guess);
    if (guess == NULL) {
        return false;
    }
    memcpy(guess, problem->values, problem->size * sizeof *guess);
    return complete_guess(problem, system, guess, false) ||
           complete_guess(problem, system, guess, true);
}

/* Lower goes first: narrow ranges, then unknown signs, then factors that were left alone longest.
 */
static uint32_t urgency(sg_span span, uint32_t branched) {
    sg_int width = sg_span_width(span);
    if (width <= NARROW_WIDTH) {
        return (uint32_t)width;
    }
    if (span.low < 0) {
        return NARROW_WIDTH + 1;
    }
    /* Halving a finite range comes to an end, while stepping up an infinite one need not. */
    bool halving = width != SG_INFINITY && branched >= STEPS_BEFORE_HALVING;
    return NARROW_WIDTH + 2 + 4 * (halving ? STEPS_BEFORE_HALVING + branched / 8 : branched) +
           (width == SG_INFINITY);
}

static branch branch_on_size(const search *s, const bool *factors, const sg_span *spans) {
    uint32_t best = 0;
    for (uint32_t v = 1; v < s->problem->size; v++) {
        if (factors[v] && (best == 0 || urgency(spans[v], s->branched[v]) <=
                                            urgency(spans[best], s->branched[best]))) {
            best = v;
        }
    }
    sg_span span = spans[best];
    sg_int width = sg_span_width(span);
    uint32_t branched = s->branched[best];
    sg_int step = 0;
    if (branched >= STEPS_BEFORE_HALVING) {
        step =
            width != SG_INFINITY ? width / 2 : (sg_int)1 << (branched < 32 ? 2 * branched - 3 : 64);
    }
    sg_int threshold = span.low < 0 && span.high >= 0 ? -1 : sg_saturating_add(span.low, step);
    return (branch){.variable = best,
                    .form = sg_form_of_term(s->problem->work, 1, best, 0),
                    .threshold = threshold};
}

/* A small prime that divides `modulus` more often than `coefficient`, or 0. */
static uint32_t missing_prime(sg_int modulus, sg_int coefficient) {
    modulus /= sg_int_gcd(modulus, coefficient);
    for (uint32_t prime = 2; prime <= LARGEST_MODULUS; prime++) {
        if (modulus % prime == 0) {
            return prime;
        }
    }
    return 0;
}

static uint32_t least_branched(const search *s, sg_monomial m) {
    uint32_t best = sg_monomial_first(m);
    for (; m != 0; m = sg_monomial_rest(m)) {
        best = s->branched[sg_monomial_first(m)] < s->branched[best] ? sg_monomial_first(m) : best;
    }
    return best;
}

/* A band with a multiple of a variable that is no factor constrains residues of the products. */
static branch branch_on_residue(const search *s, const sg_system *system, const bool *factors) {
    for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
        const sg_form *p = row->form;
        sg_int modulus = 0;
        for (uint32_t i = 0; i < p->count && sg_span_width(row->span) != SG_INFINITY; i++) {
            sg_form_term term = p->terms[i];
            if (!sg_monomial_is_product(term.monomial)) {
                modulus = factors[term.monomial] ? modulus : sg_int_gcd(modulus, term.coefficient);
                continue;
            }
            uint32_t prime = modulus == 0 ? 0 : missing_prime(modulus, term.coefficient);
            if (prime != 0) {
                return (branch){.variable = least_branched(s, term.monomial), .modulus = prime};
            }
        }
    }
    return (branch){0};
}

static branch branch_on_order(const search *s, const sg_system *system) {
    sg_work *work = s->problem->work;
    for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
        for (uint32_t i = 0; i < row->form->count; i++) {
            uint32_t a = sg_monomial_first(row->form->terms[i].monomial);
            uint32_t b = last_factor(row->form->terms[i].monomial);
            if (a != b && s->branched[a] == 0 && s->branched[b] == 0) {
                const sg_form *difference = sg_form_combine(work, 1, sg_form_of_term(work, 1, a, 0),
                                                            -1, sg_form_of_term(work, 1, b, 0));
                return (branch){.variable = a, .form = difference};
            }
        }
    }
    return (branch){0};
}

static branch choose_branch(const search *s, const sg_system *system) {
    const bool *factors = sg_rebase_factors(s->problem, system);
    const sg_span *spans = sg_bounds_read(s->problem, system);
    branch chosen = {0};
    if (factors == NULL || spans == NULL) {
        return chosen;
    }
    if (s->effort.branching == SG_BRANCH_ON_RESIDUE) {
        chosen = branch_on_residue(s, system, factors);
    } else if (s->effort.branching == SG_BRANCH_ON_ORDER) {
        chosen = branch_on_order(s, system);
    }
    return chosen.variable != 0 ? chosen : branch_on_size(s, factors, spans);
}

static sg_outcome solve_case(const search *s, const sg_system *system, const branch *chosen,
                             uint32_t index, uint32_t depth) {
    sg_work *work = s->problem->work;
    sg_cursor mark = sg_work_mark(work);
    sg_system narrowed = sg_system_copy(work, system);
    if (chosen->modulus != 0) {
        sg_system_substitute(work, &narrowed, chosen->variable,
                             sg_form_of_term(work, chosen->modulus, chosen->variable, index), 0);
    } else {
        /* The side that holds zero goes first, for small solutions. */
        bool below = (index == 0) == (chosen->threshold >= 0);
        sg_system_add(work, &narrowed, chosen->form,
                      below ? sg_span_at_most(chosen->threshold)
                            : sg_span_at_least(sg_saturating_add(chosen->threshold, 1)),
                      0);
    }
    sg_outcome outcome = solve(s, &narrowed, depth + 1);
    sg_work_release(work, mark);
    return outcome;
}

static sg_outcome solve_cases(const search *s, const sg_system *system, uint32_t depth) {
    branch chosen = choose_branch(s, system);
    if (chosen.variable == 0) {
        return SG_UNDECIDED;
    }
    sg_outcome outcome = SG_UNSOLVABLE;
    uint32_t count = chosen.modulus != 0 ? chosen.modulus : 2;
    s->branched[chosen.variable]++;
    for (uint32_t i = 0; i < count && outcome != SG_SOLVABLE; i++) {
        outcome = sg_outcome_of_either(outcome, solve_case(s, system, &chosen, i, depth));
    }
    s->branched[chosen.variable]--;
    return outcome;
}

static sg_outcome solve(const search *s, sg_system *system, uint32_t depth) {
    sg_problem *problem = s->problem;
    if (!sg_work_spend(problem->work, 16)) {
        return SG_UNDECIDED;
    }
    if (!sg_rebase_system(problem, system)) {
        return SG_UNSOLVABLE;
    }
    bool is_linear = sg_system_is_linear(system);
    sg_outcome outcome =
        is_linear ? sg_omega_solve(problem, system) : sg_relax_solve(problem, system, REFINEMENTS);
    if (outcome == SG_UNDECIDED && !is_linear) {
        if (complete_relaxation(problem, system)) {
            outcome = SG_SOLVABLE;
        } else if (depth < s->effort.depth) {
            outcome = solve_cases(s, system, depth);
        }
    }
    return sg_system_conclude(problem, system, outcome);
}

sg_outcome sg_products_solve(sg_problem *problem, const sg_system *system, sg_effort effort) {
    sg_work *work = problem->work;
    sg_cursor mark = sg_work_mark(work);
    search s = {problem, effort, sg_work_take_zeroed(work, problem->size, sizeof *s.branched)};
    sg_system copy = sg_system_copy(work, system);
    sg_outcome outcome = SG_UNDECIDED;
    if (s.branched != NULL) {
        outcome = solve(&s, &copy, 0);
    }
    sg_work_release(work, mark);
    problem->conflict = ~(sg_reasons)0; /* rebasing does not keep track */
    return outcome;
}
