#include "lower/code.h"

#include "expr/view.h"

sg_status sg_code_append(sg_code *code, sg_step step, uint32_t *index) {
    *index = code->steps.count;
    SG_TRY(SG_PUSH(code->arena->host, &code->steps, step));
    if (step.expr == SG_NONE) {
        return SG_OK;
    }
    return sg_map_put(code->arena->host, &code->step_of, step.expr, *index);
}

sg_status sg_code_emit(sg_code *code, sg_expr e, uint32_t *index) {
    SG_TRY(sg_expr_status(code->arena, e));
    if (sg_map_get(&code->step_of, e, index)) {
        return SG_OK;
    }
    sg_view view;
    SG_TRY(sg_expr_view(code->arena, e, &view));
    if (view.op == SG_OP_SYMBOL) {
        return SG_NO_VALUE;
    }
    sg_step step = {.op = view.op, .expr = e};
    for (uint32_t i = 0; i < sg_step_operand_count(&step); i++) {
        SG_TRY(sg_code_emit(code, view.operands[i], &step.operands[i]));
    }
    return sg_code_append(code, step, index);
}

void sg_code_free(sg_code *code) {
    sg_memory_free(code->arena->host, code->steps.items);
    sg_map_free(code->arena->host, &code->step_of);
}
