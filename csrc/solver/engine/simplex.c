/* Every row is an unknown of its own, with the row's span. The tableau gives the basic unknowns in
 * terms of the others, over one common denominator, so all arithmetic is in integers:
 *
 *     denominator * basic[i] = sum of cells[i][j] * nonbasic[j]
 *
 * A nonbasic unknown always has an integer value within its span. */
#include "solver/engine/simplex.h"

enum { MAX_CELLS = 1 << 18, FIRST_DEPTH = 12, LAST_DEPTH = 192 };

typedef struct {
    sg_span span;
    sg_int value; /* times the denominator, while it is basic */
    sg_reasons reasons;
    uint32_t variable; /* 0 for a row */
    uint32_t branched; /* how often on the path to this node */
} unknown;

typedef struct {
    sg_problem *problem;
    sg_int denominator; /* positive */
    sg_int *cells;
    unknown *unknowns; /* the variables, then the rows */
    unknown **basic, **nonbasic;
    uint32_t height, width;
    bool has_overflowed;
} tableau;

static sg_int *row_of(const tableau *t, uint32_t i) {
    return t->cells + (size_t)i * t->width;
}

static bool allocate(tableau *t) {
    sg_work *work = t->problem->work;
    size_t count = (size_t)t->height + t->width;
    if ((size_t)t->height * t->width > MAX_CELLS) {
        return false;
    }
    t->cells = sg_work_take_zeroed(work, (size_t)t->height * t->width, sizeof *t->cells);
    t->unknowns = sg_work_take(work, count, sizeof *t->unknowns);
    t->nonbasic = (unknown **)sg_work_take(work, count, sizeof(unknown *));
    if (t->cells == NULL || t->unknowns == NULL || t->nonbasic == NULL) {
        return false;
    }
    t->basic = t->nonbasic + t->width;
    for (size_t i = 0; i < count; i++) {
        t->unknowns[i] = (unknown){.span = SG_ALL_INTEGERS};
        t->nonbasic[i] = &t->unknowns[i];
    }
    return true;
}

static bool build(tableau *t, const sg_system *system) {
    uint32_t *columns = sg_work_take_zeroed(t->problem->work, t->problem->size, sizeof *columns);
    const sg_row *end = system->rows + system->count;
    for (const sg_row *row = system->rows; columns != NULL && row < end; row++) {
        t->height += row->form->count > 1;
        for (uint32_t j = 0; j < row->form->count; j++) {
            uint32_t *column = &columns[row->form->terms[j].monomial];
            *column = *column != 0 ? *column : ++t->width;
        }
    }
    if (columns == NULL || !allocate(t)) {
        return false;
    }
    uint32_t i = 0;
    for (const sg_row *row = system->rows; row < end; row++) {
        const sg_form *p = row->form;
        unknown *bounded = NULL;
        for (uint32_t j = 0; j < p->count; j++) {
            uint32_t column = columns[p->terms[j].monomial] - 1;
            bounded = &t->unknowns[column];
            bounded->variable = (uint32_t)p->terms[j].monomial;
            if (p->count > 1) {
                row_of(t, i)[column] = p->terms[j].coefficient;
            }
        }
        bounded = p->count == 1 ? bounded : t->basic[i++];
        bounded->span = row->span;
        bounded->reasons = row->reasons;
    }
    return true;
}

/* a*b + c*d */
static sg_int cross(tableau *t, sg_int a, sg_int b, sg_int c, sg_int d) {
    bool fits = sg_int_mul(a, b, &a) && sg_int_mul(c, d, &c) && sg_int_add(a, c, &a);
    t->has_overflowed |= !fits;
    return fits ? a : 0;
}

/* Exchanges a basic and a nonbasic unknown. The division is exact, as in Bareiss's elimination. */
static void pivot(tableau *t, uint32_t row, uint32_t column) {
    sg_int *pivots = row_of(t, row);
    sg_int sign = pivots[column] < 0 ? -1 : 1;
    sg_int size = sg_int_abs(pivots[column]);
    for (uint32_t i = 0; i < t->height; i++) {
        sg_int *cells = row_of(t, i);
        sg_int factor = sign * cells[column];
        if (i == row || (factor == 0 && size == t->denominator)) {
            continue;
        }
        t->problem->work->spent += 2 * (uint64_t)t->width;
        for (uint32_t j = 0; j < t->width; j++) {
            cells[j] =
                sg_int_floordiv(cross(t, cells[j], size, -factor, pivots[j]), t->denominator);
        }
        cells[column] = factor;
    }
    for (uint32_t j = 0; j < t->width; j++) {
        pivots[j] *= -sign;
    }
    pivots[column] = sign * t->denominator;
    t->denominator = size;
    unknown *leaving = t->basic[row];
    t->basic[row] = t->nonbasic[column];
    t->nonbasic[column] = leaving;
}

static void update_values(tableau *t) {
    for (uint32_t i = 0; i < t->height; i++) {
        t->basic[i]->value = 0;
    }
    for (uint32_t j = 0; j < t->width; j++) {
        unknown *u = t->nonbasic[j];
        u->value = sg_span_clamp(u->span, u->value);
        t->problem->work->spent += u->value == 0 ? 1 : t->height;
        for (uint32_t i = 0; u->value != 0 && i < t->height; i++) {
            t->basic[i]->value = cross(t, 1, t->basic[i]->value, row_of(t, i)[j], u->value);
        }
    }
}

/* 1 if a basic unknown has to rise to reach its span, -1 if it has to fall, and otherwise 0. */
static int correction(const tableau *t, const unknown *u) {
    sg_span scaled = sg_span_scale(u->span, t->denominator);
    return (u->value < scaled.low) - (u->value > scaled.high);
}

/* The column that can move `row` in `direction`. If there is none, gives the width and the
 * conflict. */
static uint32_t choose_column(const tableau *t, uint32_t row, int direction) {
    uint32_t best = t->width;
    t->problem->conflict = t->basic[row]->reasons;
    for (uint32_t j = 0; j < t->width; j++) {
        const unknown *u = t->nonbasic[j];
        sg_int effect = direction * row_of(t, row)[j];
        if (effect == 0) {
            continue;
        }
        t->problem->conflict |= u->reasons;
        bool is_stuck = effect > 0 ? sg_span_has_high(u->span) && u->value == u->span.high
                                   : sg_span_has_low(u->span) && u->value == u->span.low;
        best = !is_stuck && (best == t->width || u < t->nonbasic[best]) ? j : best;
    }
    return best;
}

/* Over the rationals. Always taking the first unknown that will do, Bland's rule, cannot cycle. */
SG_OUT_OF_LINE static sg_outcome make_feasible(tableau *t) {
    while (sg_work_spend(t->problem->work, 2 * ((uint64_t)t->height + t->width))) {
        update_values(t);
        uint32_t row = t->height;
        for (uint32_t i = 0; i < t->height; i++) {
            if ((row == t->height || t->basic[i] < t->basic[row]) && correction(t, t->basic[i])) {
                row = i;
            }
        }
        if (t->has_overflowed || row == t->height) {
            return t->has_overflowed ? SG_UNDECIDED : SG_SOLVABLE;
        }
        unknown *leaving = t->basic[row];
        int direction = correction(t, leaving);
        uint32_t column = choose_column(t, row, direction);
        if (column == t->width) {
            return SG_UNSOLVABLE;
        }
        pivot(t, row, column);
        leaving->value = direction > 0 ? leaving->span.low : leaving->span.high;
    }
    return SG_UNDECIDED;
}

/* A variable with a fractional value: one that was branched on least, and of those the narrowest.
 */
static unknown *choose_fractional(const tableau *t) {
    unknown *best = NULL;
    for (uint32_t i = 0; i < t->height; i++) {
        unknown *u = t->basic[i];
        if (u->variable != 0 && sg_int_mod(u->value, t->denominator) != 0 &&
            (best == NULL || u->branched < best->branched ||
             (u->branched == best->branched &&
              sg_span_width(u->span) < sg_span_width(best->span)))) {
            best = u;
        }
    }
    return best;
}

static void write_solution(const tableau *t) {
    for (uint32_t i = 0; i < t->width + t->height; i++) {
        const unknown *u = t->nonbasic[i];
        if (u->variable != 0) {
            t->problem->values[u->variable] =
                i < t->width ? u->value : sg_int_floordiv(u->value, t->denominator);
        }
    }
}

static sg_outcome branch_and_bound(tableau *t, uint32_t depth) {
    sg_outcome outcome = make_feasible(t);
    unknown *u = outcome == SG_SOLVABLE ? choose_fractional(t) : NULL;
    if (u == NULL || depth == 0) {
        return u == NULL ? outcome : SG_UNDECIDED;
    }
    sg_span whole = u->span;
    sg_int below = sg_int_floordiv(u->value, t->denominator);
    bool is_nearer_above = sg_int_mod(u->value, t->denominator) > t->denominator / 2;
    sg_reasons conflict = 0;
    outcome = SG_UNSOLVABLE;
    u->branched++;
    for (int side = 0; side < 2 && outcome != SG_SOLVABLE; side++) {
        u->span = sg_span_meet(whole, side != is_nearer_above ? sg_span_at_least(below + 1)
                                                              : sg_span_at_most(below));
        outcome = sg_outcome_of_either(outcome, branch_and_bound(t, depth - 1));
        conflict |= t->problem->conflict;
    }
    u->branched--;
    u->span = whole;
    t->problem->conflict = conflict;
    return outcome;
}

sg_outcome sg_simplex_solve(sg_problem *problem, const sg_system *system) {
    sg_cursor mark = sg_work_mark(problem->work);
    tableau t = {.problem = problem, .denominator = 1};
    sg_outcome outcome = SG_UNDECIDED;
    bool is_built = build(&t, system);
    for (uint32_t depth = FIRST_DEPTH;
         is_built && outcome == SG_UNDECIDED && depth <= LAST_DEPTH && !t.has_overflowed;
         depth *= 2) {
        uint64_t limit = sg_work_share(problem->work, 2);
        outcome = branch_and_bound(&t, depth);
        problem->work->limit = limit;
    }
    if (outcome == SG_SOLVABLE) {
        write_solution(&t);
    }
    sg_work_release(problem->work, mark);
    return outcome;
}
