/* Exact solving of linear systems over the integers: Pugh's Omega test. */
#ifndef SG_SOLVER_OMEGA_H
#define SG_SOLVER_OMEGA_H

#include "solver/engine/system.h"

/* Undecided only past the budget or on overflow. Values lie near zero. */
sg_outcome sg_omega_solve(sg_problem *problem, const sg_system *system);

#endif
