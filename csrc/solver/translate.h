/* Puts a goal and some facts to the engine. */
#ifndef SG_SOLVER_TRANSLATE_H
#define SG_SOLVER_TRANSLATE_H

#include "solver/witness.h"

/* `facts` are positions in the solver's list. After SG_SOLVABLE the witness has moved to the
 * engine's solution, which nothing has checked yet. */
sg_outcome sg_translate_and_solve(sg_solver *solver, sg_goal goal, const sg_list *facts);

#endif
