/* What an operation needs of its arguments in order not to raise. */
#ifndef SG_LOWER_PRECONDITION_H
#define SG_LOWER_PRECONDITION_H

#include "expr/expr.h"

/* The condition for the operation of `node` applied to `args`, which belong to `arena`: a divisor
 * is not zero, a shift count or an integer's exponent not negative. SG_TRUE for other nodes. */
sg_expr sg_precondition_of(sg_arena *arena, const sg_node *node, const sg_expr *args);

#endif
