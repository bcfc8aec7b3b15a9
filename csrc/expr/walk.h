/* Walks over expressions. Each visits a shared subexpression once. */
#ifndef SG_EXPR_WALK_H
#define SG_EXPR_WALK_H

#include "expr/expr.h"

/* Gives a symbol's value, or a status such as SG_NO_VALUE. */
typedef sg_status (*sg_value_source)(void *context, uint32_t symbol, sg_value *value);

/* The exact value, or the reason why there is none. `and`, `or` and `if` are lazy, as in Python. */
sg_status sg_expr_evaluate(const sg_arena *arena, sg_expr e, sg_value_source source, void *context,
                           sg_value *value);

/* Gives what a symbol becomes: itself to keep it, or SG_NONE after sg_expr_fail. */
typedef sg_expr (*sg_symbol_mapper)(void *context, sg_expr symbol);

/* Exchanges all symbols at once; what they become is not looked into. */
sg_expr sg_expr_substitute(sg_arena *arena, sg_expr e, sg_symbol_mapper mapper, void *context);

/* Likewise, from one arena into another: `mapper` takes handles of `from` and gives those of `to`.
 */
sg_expr sg_expr_translate(const sg_arena *from, sg_expr e, sg_arena *to, sg_symbol_mapper mapper,
                          void *context);

/* Appends the handles of the symbols in `e`, in order of creation. */
sg_status sg_expr_symbols(const sg_arena *arena, sg_expr e, sg_exprs *symbols);

/* Appends `e` and all nodes below it, arguments first, leaving out those in `seen`. Each goes into
 * `seen` with its position in `order`. */
sg_status sg_expr_postorder(const sg_arena *arena, sg_expr e, sg_map *seen, sg_exprs *order);

#endif
