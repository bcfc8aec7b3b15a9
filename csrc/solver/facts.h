/* Taking in a fact, and drawing from it the knowledge that rewriting and intervals use. */
#ifndef SG_SOLVER_FACTS_H
#define SG_SOLVER_FACTS_H

#include "solver/state.h"

/* False, with nothing changed, on a contradiction or a failure. */
bool sg_facts_assume(sg_solver *solver, sg_expr condition);

#endif
