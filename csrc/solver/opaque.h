/* The little that is known of floats, powers and bit operations. Otherwise each is a variable. */
#ifndef SG_SOLVER_OPAQUE_H
#define SG_SOLVER_OPAQUE_H

#include "solver/state.h"

/* Of an opaque integer. */
sg_span sg_opaque_span(sg_solver *solver, const sg_node *node);

/* x, if the node is 2**x.bit_length() or the same as a shift; else SG_NONE. */
sg_expr sg_opaque_below_next_power(sg_solver *solver, const sg_node *node);

/* An equal expression that is not opaque, or the node itself. */
sg_expr sg_opaque_rewrite(sg_solver *solver, const sg_node *node);

#endif
