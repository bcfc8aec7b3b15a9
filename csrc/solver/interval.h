/* Intervals of expressions under the facts. */
#ifndef SG_SOLVER_INTERVAL_H
#define SG_SOLVER_INTERVAL_H

#include "solver/state.h"

/* Of an integer, or of a condition as 0 or 1. Any integer for SG_NONE, so constructors can nest. */
sg_span sg_interval_of(sg_solver *solver, sg_expr e);

/* Learns that the integer `e` lies in `span`, and what follows for its atoms. Appends the indices
 * of symbols that this leaves one value. False on a contradiction. */
bool sg_interval_narrow(sg_solver *solver, sg_expr e, sg_span span, sg_list *pinned);

#endif
