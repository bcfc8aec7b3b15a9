/* A case that fails for reasons that do not include its own split fails for all its siblings too,
 * so the search jumps back over splits that had nothing to do with a conflict. */
#include "solver/engine/cases.h"

#include "solver/engine/omega.h"
#include "solver/engine/products.h"
#include "solver/engine/relax.h"

/* Levels from SHARED_LEVEL down all share one bit of the reasons. */
enum { MAX_LEVEL = 300, SHARED_LEVEL = 63, NEGATED_DEPTH = 2 };

typedef struct sg_choice {
    struct sg_choice *earlier;
    const sg_formula *formula;
    sg_reasons reasons;
    bool is_taken; /* split on the path to this node */
} choice;

/* With products the whole search is repeated with more effort, each time on a share of what is left
 * of the budget. That way a hard case cannot starve an easy one that has a solution. */
static const struct attempt {
    sg_effort effort;
    uint32_t share;
    bool products_first; /* before splitting, which may be needless */
} ATTEMPTS[] = {
    {{2, SG_BRANCH_ON_SIZE}, 4, false},   {{6, SG_BRANCH_ON_RESIDUE}, 6, true},
    {{4, SG_BRANCH_ON_ORDER}, 8, false},  {{12, SG_BRANCH_ON_SIZE}, 3, false},
    {{100, SG_BRANCH_ON_SIZE}, 1, false},
};

typedef struct {
    sg_problem *problem;
    const struct attempt *attempt;
    bool used_products;
} search;

sg_formula *sg_formula_new(sg_work *work, sg_formula_kind kind, uint32_t count) {
    sg_formula *formula = sg_work_take(work, 1, sizeof *formula + count * sizeof(sg_formula *));
    if (formula != NULL) {
        formula->kind = kind;
        formula->count = count;
    }
    return formula;
}

const sg_formula *sg_formula_row(sg_work *work, const sg_form *form, sg_span span) {
    sg_formula *formula = form == NULL ? NULL : sg_formula_new(work, SG_FORMULA_ROW, 0);
    if (formula != NULL) {
        formula->form = form;
        formula->span = span;
    }
    return formula;
}

const sg_formula *sg_formula_pair(sg_work *work, sg_formula_kind kind, const sg_formula *a,
                                  const sg_formula *b) {
    sg_formula *formula = sg_formula_new(work, kind, 2);
    if (formula != NULL) {
        formula->parts[0] = a;
        formula->parts[1] = b;
    }
    return formula;
}

void sg_cases_require(sg_work *work, sg_cases *cases, const sg_formula *formula,
                      sg_reasons reasons) {
    if (formula == NULL || !sg_work_spend(work, 1)) {
        return;
    }
    if (formula->kind == SG_FORMULA_ROW) {
        sg_system_add(work, &cases->system, formula->form, formula->span, reasons);
    } else if (formula->kind == SG_FORMULA_ALL) {
        for (uint32_t i = 0; i < formula->count; i++) {
            sg_cases_require(work, cases, formula->parts[i], reasons);
        }
    } else {
        choice *open = sg_work_take(work, 1, sizeof *open);
        if (open != NULL) {
            *open = (choice){.earlier = cases->choices, .formula = formula, .reasons = reasons};
            cases->choices = open;
        }
    }
}

SG_OUT_OF_LINE static bool row_holds(const sg_problem *problem, const sg_formula *row) {
    sg_int value;
    return sg_form_evaluate(row->form, problem->values, &value) && sg_span_holds(row->span, value);
}

static bool holds(const sg_problem *problem, const sg_formula *formula) {
    if (formula == NULL || !sg_work_spend(problem->work, 2)) {
        return true;
    }
    if (formula->kind == SG_FORMULA_ROW) {
        return row_holds(problem, formula);
    }
    bool decisive = formula->kind == SG_FORMULA_ANY;
    for (uint32_t i = 0; i < formula->count; i++) {
        if (holds(problem, formula->parts[i]) == decisive) {
            return decisive;
        }
    }
    return !decisive;
}

/* The open disjunction with the fewest parts; of those that the values break, if so asked. */
static choice *choose(const sg_problem *problem, const sg_cases *cases, bool only_broken) {
    choice *best = NULL;
    for (choice *open = cases->choices; open != NULL; open = open->earlier) {
        problem->work->spent++;
        if (!open->is_taken && (best == NULL || open->formula->count < best->formula->count) &&
            !(only_broken && holds(problem, open->formula))) {
            best = open;
        }
    }
    return best;
}

static const sg_formula *negate_row(sg_work *work, const sg_formula *row) {
    sg_span span = row->span;
    const sg_formula *below = sg_span_has_low(span)
                                  ? sg_formula_row(work, row->form, sg_span_at_most(span.low - 1))
                                  : NULL;
    const sg_formula *above = sg_span_has_high(span)
                                  ? sg_formula_row(work, row->form, sg_span_at_least(span.high + 1))
                                  : NULL;
    if (sg_span_has_low(span) && sg_span_has_high(span)) {
        return sg_formula_pair(work, SG_FORMULA_ANY, above, below);
    }
    return sg_span_has_low(span) ? below : above;
}

/* Below `depth` levels the negation is NULL, which counts as true and so only says less. */
static const sg_formula *negate(sg_work *work, const sg_formula *formula, uint32_t depth) {
    if (formula == NULL || formula->kind == SG_FORMULA_ROW) {
        return formula == NULL ? NULL : negate_row(work, formula);
    }
    sg_formula_kind kind = formula->kind == SG_FORMULA_ALL ? SG_FORMULA_ANY : SG_FORMULA_ALL;
    sg_formula *negation = depth == 0 ? NULL : sg_formula_new(work, kind, formula->count);
    for (uint32_t i = 0; negation != NULL && i < formula->count; i++) {
        negation->parts[i] = negate(work, formula->parts[i], depth - 1);
    }
    return negation;
}

static sg_outcome solve(search *s, sg_cases *cases, uint32_t level);

static sg_outcome solve_part(search *s, const sg_cases *cases, const sg_formula *part,
                             sg_reasons reasons, uint32_t level) {
    sg_work *work = s->problem->work;
    sg_cursor mark = sg_work_mark(work);
    sg_cases narrowed = {sg_system_copy(work, &cases->system), cases->choices};
    sg_cases_require(work, &narrowed, part, reasons);
    sg_outcome outcome = solve(s, &narrowed, level);
    sg_work_release(work, mark);
    return outcome;
}

static sg_outcome split(search *s, sg_cases *cases, const choice *chosen, uint32_t level) {
    sg_problem *problem = s->problem;
    sg_reasons own = (sg_reasons)1 << (level < SHARED_LEVEL ? level : SHARED_LEVEL);
    sg_reasons conflict = chosen->reasons;
    sg_outcome outcome = SG_UNSOLVABLE;
    for (uint32_t i = 0; i < chosen->formula->count; i++) {
        const sg_formula *part = chosen->formula->parts[i];
        sg_outcome in_part = solve_part(s, cases, part, own, level + 1);
        if (in_part == SG_SOLVABLE || (in_part == SG_UNSOLVABLE && !(problem->conflict & own))) {
            return in_part;
        }
        if (in_part == SG_UNDECIDED) {
            outcome = SG_UNDECIDED;
            continue;
        }
        sg_reasons others = level < SHARED_LEVEL ? problem->conflict & ~own : problem->conflict;
        conflict |= others;
        /* The later cases then do not overlap this one. */
        sg_cases_require(problem->work, cases, negate(problem->work, part, NEGATED_DEPTH), others);
    }
    problem->conflict = conflict;
    return outcome;
}

static sg_outcome solve(search *s, sg_cases *cases, uint32_t level) {
    sg_problem *problem = s->problem;
    if (level > MAX_LEVEL || !sg_work_spend(problem->work, 4)) {
        return SG_UNDECIDED;
    }
    if (!sg_system_tidy(problem, &cases->system)) {
        return SG_UNSOLVABLE;
    }
    bool is_linear = sg_system_is_linear(&cases->system);
    sg_outcome outcome = is_linear ? sg_omega_solve(problem, &cases->system)
                                   : sg_relax_solve(problem, &cases->system, 0);
    choice *chosen = outcome == SG_UNSOLVABLE ? NULL : choose(problem, cases, true);
    if (outcome == SG_UNDECIDED && !is_linear && (chosen == NULL || s->attempt->products_first)) {
        sg_effort effort = s->attempt->effort;
        effort.depth = chosen == NULL ? effort.depth : 0;
        s->used_products = true;
        outcome = sg_products_solve(problem, &cases->system, effort);
        chosen = outcome == SG_SOLVABLE ? choose(problem, cases, true) : chosen;
    }
    if (outcome == SG_UNDECIDED && chosen == NULL) {
        chosen = choose(problem, cases, false);
    }
    if (outcome == SG_UNSOLVABLE || chosen == NULL) {
        return outcome;
    }
    chosen->is_taken = true;
    outcome = split(s, cases, chosen, level);
    chosen->is_taken = false;
    return outcome;
}

sg_outcome sg_cases_solve(sg_problem *problem, sg_cases *cases, bool has_products,
                          bool *used_products) {
    search s = {.problem = problem, .attempt = ATTEMPTS};
    if (!has_products) {
        return solve(&s, cases, 0);
    }
    sg_outcome outcome = SG_UNDECIDED;
    for (; outcome == SG_UNDECIDED && s.attempt < ATTEMPTS + sizeof ATTEMPTS / sizeof *ATTEMPTS;
         s.attempt++) {
        uint64_t limit = sg_work_share(problem->work, s.attempt->share);
        outcome = solve_part(&s, cases, NULL, 0, 0);
        problem->work->limit = limit;
    }
    *used_products |= s.used_products;
    return outcome;
}
