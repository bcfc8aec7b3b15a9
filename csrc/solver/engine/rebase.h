/* Rewrites a system with products into one whose linear relaxation says more.
 *
 * Where every variable of a product starts from 0, the product is not negative, and that one lemma
 * stands for all products of the constraints that the variables measure. So variables are shifted
 * to their bounds, and exchanged for the slack of rows: i < n puts i + 1 + t for n. */
#ifndef SG_SOLVER_REBASE_H
#define SG_SOLVER_REBASE_H

#include "solver/engine/system.h"

/* Leaves the system tidy, with the same solutions once unwound. False on a contradiction. */
bool sg_rebase_system(sg_problem *problem, sg_system *system);

/* By variable, whether it is a factor of a product. */
bool *sg_rebase_factors(const sg_problem *problem, const sg_system *system);

#endif
