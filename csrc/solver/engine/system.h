/* A system: a conjunction of rows, each of which keeps a form within a span.
 *
 * Solving rewrites a system into simpler ones and notes each step. Values that satisfy the last one
 * are then carried back through the steps. A row that overflows is dropped, so "no solution" is
 * always right, while a solution is a candidate that the caller has to check. */
#ifndef SG_SOLVER_SYSTEM_H
#define SG_SOLVER_SYSTEM_H

#include "solver/engine/form.h"

typedef enum { SG_UNDECIDED, SG_SOLVABLE, SG_UNSOLVABLE } sg_outcome;

/* Of two cases that together cover a problem. */
static inline sg_outcome sg_outcome_of_either(sg_outcome a, sg_outcome b) {
    if (a == SG_SOLVABLE || b == SG_UNSOLVABLE) {
        return a;
    }
    return b;
}

/* One bit for each level of case splitting that a conclusion rests on. */
typedef uint64_t sg_reasons;

typedef struct {
    sg_span span;
    const sg_form *form;
    sg_reasons reasons;
    /* Nonzero once the form is tidy: no constant, no common factor, a positive first term. */
    uint32_t hash;
} sg_row;

/* How `variable` left: it was replaced, or else projected out of `rows`. */
typedef struct sg_step {
    const struct sg_step *earlier;
    const sg_form *replacement;
    const sg_row *rows;
    uint32_t variable, count;
} sg_step;

typedef struct {
    sg_row *rows;
    uint32_t count, capacity;
    const sg_step *steps;
} sg_system;

/* What all the systems of one search share. */
typedef struct {
    sg_work *work;
    uint32_t size;       /* one more than the last variable */
    sg_int *values;      /* by variable: the candidate, after SG_SOLVABLE */
    sg_reasons conflict; /* after SG_UNSOLVABLE */
} sg_problem;

void sg_system_add_row(sg_work *work, sg_system *system, const sg_row *row);

static inline void sg_system_add(sg_work *work, sg_system *system, const sg_form *form,
                                 sg_span span, sg_reasons reasons) {
    sg_system_add_row(work, system, &(sg_row){.span = span, .form = form, .reasons = reasons});
}

/* The same rows, with no steps. */
sg_system sg_system_copy(sg_work *work, const sg_system *system);
bool sg_system_is_linear(const sg_system *system);

/* Makes every row tidy and merges those with one form. False on a contradiction. */
bool sg_system_tidy(sg_problem *problem, sg_system *system);

void sg_system_note_step(sg_work *work, sg_system *system, sg_step step);
/* Puts `replacement` for `variable`. If it mentions the variable, that is a new one from here on.
 */
void sg_system_substitute(sg_work *work, sg_system *system, uint32_t variable,
                          const sg_form *replacement, sg_reasons reasons);
/* `outcome`, after carrying a solution back; SG_UNDECIDED if a step leaves it no integer. */
sg_outcome sg_system_conclude(sg_problem *problem, const sg_system *system, sg_outcome outcome);

/* Tidies, and solves equalities for a variable until none can be: in a linear system none is left.
 * False on a contradiction. */
bool sg_equalities_eliminate(sg_problem *problem, sg_system *system);

#endif
