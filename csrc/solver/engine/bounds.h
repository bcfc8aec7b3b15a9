/* What rows say about the ranges of variables. `spans` has one entry per variable. */
#ifndef SG_SOLVER_BOUNDS_H
#define SG_SOLVER_BOUNDS_H

#include "solver/engine/system.h"

/* The spans given by the rows of a tidy system that bound a single variable. */
sg_span *sg_bounds_read(const sg_problem *problem, const sg_system *system);

/* Narrows the spans, given that `p` lies in `span`. False if one becomes empty. */
bool sg_bounds_narrow(sg_work *work, const sg_form *p, sg_span span, sg_span *spans, bool *changed);

/* Drops each row that the bounds of its variables imply. False on a contradiction. */
bool sg_bounds_prune(sg_problem *problem, sg_system *system);

/* The span of `p`, after writing each variable as its bound plus something that is not negative.
 * That cancels where sg_form_span cannot: x*y - x - y is at least 0 for x and y from 2. */
sg_span sg_bounds_of_shifted(sg_work *work, const sg_form *p, const sg_span *spans, uint32_t size);

/* The replacement that makes a variable in `*span` start from 0, which then is its span. NULL if it
 * does so already or has no bound to start from. */
const sg_form *sg_bounds_shift(sg_work *work, uint32_t variable, sg_span *span);

#endif
