#include "lower/precondition.h"

sg_expr sg_precondition_of(sg_arena *arena, const sg_node *node, const sg_expr *args) {
    sg_op op = node->kind == SG_FLOORDIV ? SG_OP_FLOORDIV
               : node->kind == SG_OPAQUE ? (sg_op)node->op
                                         : SG_OP_CONST;
    bool divides = op == SG_OP_FLOORDIV || op == SG_OP_MOD || op == SG_OP_TRUEDIV;
    bool counts =
        op == SG_OP_LSHIFT || op == SG_OP_RSHIFT || (op == SG_OP_POW && node->type == SG_TYPE_INT);
    if (!divides && !counts) {
        return SG_TRUE;
    }
    return sg_expr_apply(arena, divides ? SG_OP_NE : SG_OP_GE, (sg_expr[]){args[1], SG_ZERO});
}
