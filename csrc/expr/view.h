/* Expressions as a person writes them: `n % 8`, `min(a, b)`, `a - b`, `2 <= n`. */
#ifndef SG_EXPR_VIEW_H
#define SG_EXPR_VIEW_H

#include "expr/expr.h"

/* The outermost operation: sg_value_apply(op, operands) has the value of the expression. The leaves
 * are SG_OP_CONST (see sg_expr_as_value) and SG_OP_SYMBOL. Long sums and the like are split in
 * halves, so views nest only a few times deeper than nodes do. */
typedef struct {
    sg_op op;
    uint32_t count;
    sg_expr operands[3];
} sg_view;

/* May intern the operands, so they can have larger handles than `e`. */
sg_status sg_expr_view(sg_arena *arena, sg_expr e, sg_view *view);

/* Gives a symbol's text, which must bind as tightly as a name and last until the next call. NULL
 * stops the printing with SG_NO_VALUE. */
typedef const char *(*sg_name_source)(void *context, uint32_t symbol);

/* Appends a Python expression that needs only the builtins. */
sg_status sg_expr_print(sg_arena *arena, sg_expr e, sg_name_source names, void *context,
                        sg_text *text);

#endif
