/* Examples and counterexamples for people: small, and rechecked against what was stated. The
 * solver keeps the latest of each. */
#ifndef SG_SOLVER_EXAMPLES_H
#define SG_SOLVER_EXAMPLES_H

#include "solver/witness.h"

/* Searches for a model that meets the goal, shrinks it and records it. */
sg_outcome sg_examples_find(sg_solver *solver, sg_goal goal);

/* Records the witness as it stands, if it passes the recheck. */
bool sg_examples_record(sg_solver *solver, sg_goal goal);

sg_model sg_examples_model(const sg_solver *solver, bool wanted);

#endif
