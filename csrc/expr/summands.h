/* A polynomial taken apart into the summands that a person would write. */
#ifndef SG_EXPR_SUMMANDS_H
#define SG_EXPR_SUMMANDS_H

#include "expr/expr.h"

/* coefficient*unit. The unit is a monomial, with each min the right way up; or, if there is a
 * divisor, it is cofactor*(dividend % divisor). */
typedef struct {
    sg_int coefficient;
    sg_expr unit;
    sg_expr cofactor, dividend, divisor;
} sg_summand;

typedef struct {
    SG_VECTOR(sg_summand) list;
    sg_int constant;
} sg_summands;

/* Fills zeroed `summands`. Free `list.items` whether or not this succeeds. */
sg_status sg_expr_summands(sg_arena *arena, sg_expr e, sg_summands *summands);

#endif
