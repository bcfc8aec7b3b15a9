/* Rewrites of p >= 0, p == 0 and p != 0. */
#ifndef SG_SOLVER_RELATION_H
#define SG_SOLVER_RELATION_H

#include "solver/state.h"

/* Decides the relation by its interval, or divides it by a factor that cannot be zero where that
 * leaves an equivalent one. Otherwise gives the node itself. */
sg_expr sg_relation_rewrite(sg_solver *solver, const sg_node *node);

#endif
