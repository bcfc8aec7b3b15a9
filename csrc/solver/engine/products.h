/* Systems with products. No method settles them all, so this searches to a given depth. */
#ifndef SG_SOLVER_PRODUCTS_H
#define SG_SOLVER_PRODUCTS_H

#include "solver/engine/system.h"

/* What to branch on first. Each kind proves what the others never would. */
typedef enum {
    SG_BRANCH_ON_SIZE,    /* a factor is at its bound or beyond, then in one half of its range */
    SG_BRANCH_ON_RESIDUE, /* for n*(n + 1) % 2 */
    SG_BRANCH_ON_ORDER,   /* for (a - b)*(a - b) */
} sg_branching;

typedef struct {
    uint32_t depth;
    sg_branching branching;
} sg_effort;

sg_outcome sg_products_solve(sg_problem *problem, const sg_system *system, sg_effort effort);

#endif
