/* Equalities and exact projections remove most variables. For one that is left, no solution in the
 * real shadow means none at all, and one in the dark shadow means one. Any solution between the two
 * lies in a narrow band along some row, and fixing a row's value there removes a variable. */
#include "solver/engine/omega.h"

#include <string.h>

#include "solver/engine/bounds.h"
#include "solver/engine/shadow.h"
#include "solver/engine/simplex.h"

enum {
    MAX_DEPTH = 160,
    ROWS_WORTH_PRUNING = 10,
    WIDEST_ENUMERATED = 8,
    CHEAP_GROWTH = 4,
    MAX_EXACT_GROWTH = 200,
    MAX_ROWS = 3200,

    FEW_ROWS = 8, /* so few that projecting them is quicker than the simplex method */
};

static const uint64_t SHARES[] = {512, 512, 32, 32, 2, 1};

static sg_outcome solve(sg_problem *problem, sg_system *system, uint32_t depth);

/* Gathers the outcomes of cases that together cover all solutions. */
typedef struct {
    sg_outcome outcome;
    sg_reasons conflict;
} cover;

/* True if the search should go on. */
static bool add_case(const sg_problem *problem, cover *cases, sg_outcome outcome) {
    cases->conflict |= problem->conflict;
    cases->outcome = sg_outcome_of_either(cases->outcome, outcome);
    return outcome != SG_SOLVABLE;
}

static sg_outcome solve_shadow(sg_problem *problem, const sg_system *system, uint32_t variable,
                               sg_shadow shadow, uint32_t depth) {
    sg_cursor mark = sg_work_mark(problem->work);
    sg_system projected = sg_system_copy(problem->work, system);
    sg_shadow_project(problem->work, &projected, variable, shadow);
    sg_outcome outcome = solve(problem, &projected, depth + 1);
    sg_work_release(problem->work, mark);
    return outcome;
}

/* Searches where `row` lies in the finite `band`: value by value, or by halves if it is wide. */
static bool search_band(sg_problem *problem, const sg_system *system, const sg_row *row,
                        sg_span band, cover *cases, uint32_t depth) {
    sg_int width = sg_span_width(band);
    if (width == SG_INFINITY) {
        return add_case(problem, cases, SG_UNDECIDED);
    }
    sg_int piece = width <= WIDEST_ENUMERATED ? 0 : width / 2;
    for (sg_int low = band.low; low <= band.high; low = sg_saturating_add(low, piece + 1)) {
        sg_cursor mark = sg_work_mark(problem->work);
        sg_system narrowed = sg_system_copy(problem->work, system);
        sg_span part = sg_span_meet(band, (sg_span){low, sg_saturating_add(low, piece)});
        sg_system_add(problem->work, &narrowed, row->form, part, row->reasons);
        sg_outcome outcome = solve(problem, &narrowed, depth + 1);
        sg_work_release(problem->work, mark);
        if (!add_case(problem, cases, outcome)) {
            return false;
        }
    }
    return true;
}

/* The greatest coefficient of `variable` in a row that bounds it from above. */
static sg_int steepest_upper(const sg_system *system, uint32_t variable) {
    sg_int steepest = 1;
    for (const sg_row *row = system->rows; row < system->rows + system->count; row++) {
        sg_int coefficient = sg_form_coefficient(row->form, variable);
        bool is_upper = coefficient > 0 ? sg_span_has_high(row->span) : sg_span_has_low(row->span);
        if (is_upper && sg_int_abs(coefficient) > steepest) {
            steepest = sg_int_abs(coefficient);
        }
    }
    return steepest;
}

/* A solution outside the dark shadow has a*x within (a*m - a - m)/m of a lower bound on a*x, where
 * m is the steepest upper bound. Gives that band of `row`, which may be empty. */
static sg_span splinter(const sg_row *row, uint32_t variable, sg_int steepest) {
    sg_int coefficient = sg_form_coefficient(row->form, variable);
    sg_span span = coefficient < 0 ? sg_span_negate(row->span) : row->span;
    sg_int size = sg_int_abs(coefficient);
    if (size <= 1 || !sg_span_has_low(span)) {
        return (sg_span){1, 0};
    }
    sg_int reach = size - 1 - sg_int_ceildiv(size, steepest);
    span = sg_span_meet(span, sg_span_at_most(sg_saturating_add(span.low, reach)));
    return coefficient < 0 ? sg_span_negate(span) : span;
}

static sg_int count_splinters(const sg_system *system, uint32_t variable, sg_int steepest) {
    sg_int count = 0;
    for (uint32_t i = 0; i < system->count; i++) {
        sg_span band = splinter(&system->rows[i], variable, steepest);
        if (!sg_span_is_empty(band)) {
            count = sg_saturating_add(count, sg_saturating_add(sg_span_width(band), 1));
        }
    }
    return count;
}

static const sg_row *narrowest_row(const sg_system *system) {
    const sg_row *narrowest = system->rows;
    for (uint32_t i = 1; i < system->count; i++) {
        if (sg_span_width(system->rows[i].span) < sg_span_width(narrowest->span)) {
            narrowest = &system->rows[i];
        }
    }
    return narrowest;
}

static sg_outcome solve_inexactly(sg_problem *problem, const sg_system *system, uint32_t variable,
                                  uint32_t depth) {
    sg_outcome outcome = solve_shadow(problem, system, variable, SG_REAL_SHADOW, depth);
    if (outcome != SG_UNDECIDED || !sg_work_spend(problem->work, 4 * (uint64_t)system->count)) {
        return outcome;
    }
    cover cases = {.outcome = SG_UNSOLVABLE};
    sg_int steepest = steepest_upper(system, variable);
    const sg_row *narrowest = narrowest_row(system);
    sg_int width = sg_span_width(narrowest->span);
    bool by_band = width <= count_splinters(system, variable, steepest);
    if (!by_band || width > WIDEST_ENUMERATED) {
        outcome = solve_shadow(problem, system, variable, SG_DARK_SHADOW, depth);
        if (outcome == SG_SOLVABLE) {
            return outcome;
        }
    }
    if (by_band) {
        cases.conflict = narrowest->reasons;
        search_band(problem, system, narrowest, narrowest->span, &cases, depth);
    }
    bool searching = !by_band && add_case(problem, &cases, outcome);
    for (const sg_row *row = system->rows; searching && row < system->rows + system->count; row++) {
        sg_span band = splinter(row, variable, steepest);
        cases.conflict |= sg_form_coefficient(row->form, variable) != 0 ? row->reasons : 0;
        searching =
            sg_span_is_empty(band) || search_band(problem, system, row, band, &cases, depth);
    }
    problem->conflict = cases.conflict;
    return cases.outcome;
}

/* Removes variables exactly for as long as each adds at most `max_growth` rows. Gives SG_UNDECIDED
 * if rows are left, and then in `*inexact` a variable that has no exact projection, or 0. */
static sg_outcome eliminate(sg_problem *problem, sg_system *system, int64_t max_growth,
                            uint32_t *inexact) {
    do {
        if (!sg_equalities_eliminate(problem, system) ||
            (system->count >= ROWS_WORTH_PRUNING && !sg_bounds_prune(problem, system))) {
            return SG_UNSOLVABLE;
        }
        if (!sg_work_spend(problem->work, 8)) {
            return SG_UNDECIDED;
        }
    } while (system->count > 0 && sg_shadow_project_exactly(problem, system, max_growth, inexact) &&
             system->count > 0);
    return system->count == 0 ? SG_SOLVABLE : SG_UNDECIDED;
}

static sg_outcome solve(sg_problem *problem, sg_system *system, uint32_t depth) {
    sg_outcome outcome = SG_UNDECIDED;
    uint32_t inexact = 0;
    for (int64_t growth = MAX_EXACT_GROWTH;
         outcome == SG_UNDECIDED && inexact == 0 && growth <= MAX_ROWS && depth <= MAX_DEPTH;
         growth *= 4) {
        outcome = eliminate(problem, system, growth, &inexact);
    }
    if (outcome == SG_UNDECIDED && inexact != 0 && system->count <= MAX_ROWS &&
        sg_work_spend(problem->work, 1)) {
        outcome = solve_inexactly(problem, system, inexact, depth);
    }
    return sg_system_conclude(problem, system, outcome);
}

/* What cheap projection leaves goes to each method in turn, each on a growing share of the budget.
 */
static sg_outcome solve_rest(sg_problem *problem, const sg_system *system) {
    sg_work *work = problem->work;
    sg_outcome outcome = SG_UNDECIDED;
    bool by_simplex = system->count > FEW_ROWS;
    for (size_t turn = 0; outcome == SG_UNDECIDED && turn < sizeof SHARES / sizeof *SHARES;
         turn++) {
        sg_cursor mark = sg_work_mark(work);
        uint64_t limit = sg_work_share(work, SHARES[turn]);
        sg_system copy = sg_system_copy(work, system);
        outcome = by_simplex ? sg_simplex_solve(problem, &copy) : solve(problem, &copy, 0);
        by_simplex = !by_simplex;
        work->limit = limit;
        sg_work_release(work, mark);
    }
    return outcome;
}

sg_outcome sg_omega_solve(sg_problem *problem, const sg_system *system) {
    sg_cursor mark = sg_work_mark(problem->work);
    sg_system copy = sg_system_copy(problem->work, system);
    memset(problem->values, 0, problem->size * sizeof *problem->values);
    uint32_t inexact;
    sg_outcome outcome = eliminate(problem, &copy, CHEAP_GROWTH, &inexact);
    if (outcome == SG_UNDECIDED && sg_work_spend(problem->work, 1)) {
        outcome = solve_rest(problem, &copy);
    }
    outcome = sg_system_conclude(problem, &copy, outcome);
    sg_work_release(problem->work, mark);
    return outcome;
}
