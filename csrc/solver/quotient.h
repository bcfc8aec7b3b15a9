/* Rewrites of floor divisions that need facts, or division of polynomials. */
#ifndef SG_SOLVER_QUOTIENT_H
#define SG_SOLVER_QUOTIENT_H

#include "solver/rewrite.h"

/* One step on a floor division; the node itself if no rule applies. */
sg_expr sg_quotient_rewrite(sg_solver *solver, const sg_node *node);

/* In a sum or product, exchanges b*(a//b) for what `multiple_of` gives for that quotient. It gives
 * SG_NONE where a % b is not fixed. */
sg_expr sg_quotient_cancel(sg_solver *solver, const sg_node *node, sg_rewriter multiple_of);

/* a % b, for the quotient a//b. */
sg_expr sg_quotient_remainder(sg_solver *solver, const sg_node *quotient);

#endif
