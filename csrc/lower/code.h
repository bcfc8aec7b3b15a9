/* Straight-line code for expressions, in their printed form. Operands come before their users,
 * and an expression is computed once. */
#ifndef SG_LOWER_CODE_H
#define SG_LOWER_CODE_H

#include "expr/expr.h"

typedef struct {
    sg_op op;     /* SG_OP_SYMBOL reads the input operands[0] */
    sg_expr expr; /* the value, or SG_NONE where it has no expression */
    uint32_t operands[3];
} sg_step;

/* Zero it and set `arena`. */
typedef struct {
    sg_arena *arena;
    SG_VECTOR(sg_step) steps;
    sg_map step_of; /* by expression */
} sg_code;

/* Appends a step as given. From then on it stands for its expression. */
sg_status sg_code_append(sg_code *code, sg_step step, uint32_t *index);

/* The step that holds `e`, after those that it needs. SG_NO_VALUE if a symbol has no step. */
sg_status sg_code_emit(sg_code *code, sg_expr e, uint32_t *index);

void sg_code_free(sg_code *code);

static inline uint32_t sg_step_operand_count(const sg_step *step) {
    return step->op == SG_OP_CONST || step->op == SG_OP_SYMBOL ? 0 : sg_op_arity(step->op);
}

#endif
