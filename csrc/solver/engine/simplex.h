/* The simplex method with branch and bound, for linear systems too dense to project.
 *
 * Its cost grows gently with the number of variables, but on a thin unbounded region it can branch
 * for ever. So it is a shortcut for the Omega test, not a replacement. */
#ifndef SG_SOLVER_SIMPLEX_H
#define SG_SOLVER_SIMPLEX_H

#include "solver/engine/system.h"

/* The system must be tidy and linear. Its steps are left to the caller. */
sg_outcome sg_simplex_solve(sg_problem *problem, const sg_system *system);

#endif
