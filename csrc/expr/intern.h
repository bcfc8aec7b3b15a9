/* Shared by the constructors. Nothing outside expr/ may make a node that is not normalised. */
#ifndef SG_EXPR_INTERN_H
#define SG_EXPR_INTERN_H

#include "expr/expr.h"

/* The handle of the node equal to `key`, made if need be. `depth`, `self` and the flags that come
 * from the arguments are filled in. The unused bytes of the union must be zero. */
sg_expr sg_arena_intern(sg_arena *arena, const sg_node *key);

/* What `node`, which is no symbol and may be of another arena, would be with these arguments. */
sg_expr sg_expr_build_like(sg_arena *arena, const sg_node *node, const sg_expr *args);

/* Sorts, drops repeats and returns the new count. */
uint32_t sg_exprs_sort_unique(sg_expr *items, uint32_t count);

/* Appends `args`, with short nodes of `kind` opened up. Long ones stay whole, or a loop that
 * extends one by an argument at a time would take quadratic space. */
sg_status sg_exprs_flatten(sg_arena *arena, sg_kind kind, const sg_expr *args, uint32_t count,
                           sg_exprs *flat);

/* The gcd of the coefficients, without the constant. */
sg_int sg_poly_content(const sg_poly *poly);

/* The terms of `poly`, each divided exactly by `divisor`, plus `constant`. */
sg_expr sg_poly_divide_terms(sg_arena *arena, const sg_poly *poly, sg_int divisor, sg_int constant);

/* Whether the two differ only in their constants. */
bool sg_poly_same_terms(const sg_poly *a, const sg_poly *b);

/* Sets `quotient` to one monomial over another, if it divides exactly. */
bool sg_monomial_divide(sg_arena *arena, sg_expr dividend, sg_expr divisor, sg_expr *quotient);

/* -1 if the monomial is the negation of what a person would write, as max(-a, -b) is; else 1. */
int sg_monomial_written_sign(const sg_arena *arena, sg_expr monomial);

#endif
