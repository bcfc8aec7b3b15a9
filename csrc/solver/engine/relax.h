/* The linear relaxation of a system with products: each product becomes a variable of its own. */
#ifndef SG_SOLVER_RELAX_H
#define SG_SOLVER_RELAX_H

#include "solver/engine/system.h"

/* Solves the relaxation of a tidy system, refining it up to `refinements` times by products of rows
 * that its solution breaks. SG_SOLVABLE means that the values satisfy the system itself. After
 * SG_UNDECIDED they are the last solution of the relaxation, which is a fair guess. */
sg_outcome sg_relax_solve(sg_problem *problem, const sg_system *system, uint32_t refinements);

#endif
