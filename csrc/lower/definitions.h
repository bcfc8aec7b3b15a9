/* Solving for symbols, given expressions whose values can be read from inputs.
 *
 * A symbol is defined once, by the first input in which it is the only unknown and occurs
 * linearly. Replacements are never used, so whatever caused one is still put to the test. */
#ifndef SG_LOWER_DEFINITIONS_H
#define SG_LOWER_DEFINITIONS_H

#include "expr/expr.h"

/* input == factor*symbol + rest, where `factor` and `rest` hold only symbols defined earlier. */
typedef struct {
    uint32_t input;
    sg_expr symbol, factor, rest;
} sg_definition;

/* Zero it and set `arena`. */
typedef struct {
    sg_arena *arena;
    SG_VECTOR(sg_definition) found;
    sg_map by_symbol; /* to an index into `found` */

    /* Private. */
    SG_VECTOR(struct sg_pending_input) pending;
    SG_VECTOR(struct sg_waiter) waiters;
    sg_map first_waiter;
    sg_exprs symbols;
} sg_definitions;

/* Appends to `found` all that this input settles, alone or with those offered before. */
sg_status sg_definitions_offer(sg_definitions *definitions, uint32_t input, sg_expr e);
void sg_definitions_free(sg_definitions *definitions);

/* Among inputs that come together, offer those of a lower grade first: they need less division. */
enum { SG_GRADE_SYMBOL, SG_GRADE_SHIFTED, SG_GRADE_LINEAR, SG_GRADE_OTHER, SG_GRADE_COUNT };
int sg_definitions_grade(const sg_arena *arena, sg_expr e);

/* Writes `e` as factor*symbol + rest. The factor is SG_NONE if that cannot be done. */
sg_status sg_definitions_isolate(sg_arena *arena, sg_expr e, sg_definition *definition);

#endif
