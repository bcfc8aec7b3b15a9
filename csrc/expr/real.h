/* The part of sg_value_apply that involves floats. */
#ifndef SG_EXPR_REAL_H
#define SG_EXPR_REAL_H

#include "expr/value.h"

/* An operation whose result is a float. */
sg_status sg_real_apply(sg_op op, const sg_value *operands, double *result);

/* floor, ceil, trunc or round. */
sg_status sg_real_to_int(sg_op op, double x, sg_int *result);

typedef enum { SG_LESS, SG_SAME, SG_GREATER, SG_UNORDERED } sg_order;

/* Exact, even for an int that no float equals. */
sg_order sg_real_compare(sg_value a, sg_value b);

#endif
