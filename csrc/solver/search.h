/* The search for a model that meets a goal: rungs 3 to 5. */
#ifndef SG_SOLVER_SEARCH_H
#define SG_SOLVER_SEARCH_H

#include "solver/witness.h"

/* The goal's condition must be rewritten. After SG_SOLVABLE a trial is in place that meets the goal
 * and breaks no fact but perhaps those in doubt; the caller keeps it or takes it back. */
sg_outcome sg_search_find(sg_solver *solver, sg_goal goal);

/* Whether some model gives `condition` the wanted value, from the memo or by any rung. */
sg_outcome sg_search_ask(sg_solver *solver, sg_expr condition, bool wanted);

/* Whether `condition` is proved on a small share of the budget. SG_NONE is not. */
bool sg_search_proves(sg_solver *solver, sg_expr condition);

#endif
