/* The plain evaluator. It knows no facts and takes no shortcuts, so the rest is checked by it. */
#include "expr/walk.h"

/* Shallower nodes are cheaper to evaluate again than to remember. */
enum { REMEMBERED_DEPTH = 6 };

typedef struct {
    const sg_arena *arena;
    sg_value_source source;
    void *context;
    sg_map positions;
    SG_VECTOR(sg_value) remembered;
} evaluator;

static sg_status evaluate(evaluator *run, sg_expr e, sg_value *value);

/* Takes one more argument of a sum, product or max into `total`. */
static bool accumulate(const sg_node *node, uint32_t index, sg_int arg, sg_int *total) {
    if (node->kind == SG_POLY) {
        return sg_int_mul(node->coefficients[index], arg, &arg) && sg_int_add(*total, arg, total);
    }
    if (node->kind == SG_PRODUCT) {
        return sg_int_mul(*total, arg, total);
    }
    *total = arg > *total ? arg : *total;
    return true;
}

static sg_status evaluate_fold(evaluator *run, const sg_node *node, sg_value *value) {
    sg_int total = node->kind == SG_POLY ? node->constant : node->kind == SG_MAX ? -SG_INT_MAX : 1;
    for (uint32_t i = 0; i < node->count; i++) {
        SG_TRY(evaluate(run, node->args[i], value));
        if (!accumulate(node, i, value->integer, &total)) {
            return SG_OVERFLOW;
        }
    }
    *value = sg_value_int(total);
    return SG_OK;
}

static sg_status evaluate_junction(evaluator *run, const sg_node *node, sg_value *value) {
    for (uint32_t i = 0; i < node->count; i++) {
        SG_TRY(evaluate(run, node->args[i], value));
        if ((value->integer != 0) == (node->kind == SG_OR)) {
            break;
        }
    }
    return SG_OK;
}

static sg_status evaluate_operation(evaluator *run, const sg_node *node, sg_value *value) {
    sg_value operands[2];
    for (uint32_t i = 0; i < node->count; i++) {
        SG_TRY(evaluate(run, node->args[i], &operands[i]));
    }
    return sg_value_apply(node->kind == SG_OPAQUE ? node->op : SG_OP_FLOORDIV, operands, value);
}

static sg_status evaluate_node(evaluator *run, const sg_node *node, sg_value *value) {
    switch (node->kind) {
    case SG_SYMBOL:
        return run->source(run->context, node->symbol, value);
    case SG_REAL:
    case SG_BOOL:
        return sg_expr_as_value(run->arena, node->self, value) ? SG_OK : SG_NO_VALUE;
    case SG_POLY:
    case SG_PRODUCT:
    case SG_MAX:
        return evaluate_fold(run, node, value);
    case SG_AND:
    case SG_OR:
        return evaluate_junction(run, node, value);
    case SG_FLOORDIV:
    case SG_OPAQUE:
        return evaluate_operation(run, node, value);
    case SG_ITE:
        SG_TRY(evaluate(run, node->args[0], value));
        return evaluate(run, node->args[value->integer ? 1 : 2], value);
    default:
        SG_TRY(evaluate(run, node->args[0], value));
        *value =
            sg_value_bool(node->kind == SG_GE ? value->integer >= 0
                                              : (value->integer != 0) == (node->kind == SG_NE));
        return SG_OK;
    }
}

static sg_status evaluate(evaluator *run, sg_expr e, sg_value *value) {
    const sg_node *node = sg_expr_node(run->arena, e);
    uint32_t position;
    if (node->depth >= REMEMBERED_DEPTH && run->remembered.count > 0 &&
        sg_map_get(&run->positions, e, &position)) {
        *value = run->remembered.items[position];
        return SG_OK;
    }
    SG_TRY(evaluate_node(run, node, value));
    if (node->depth >= REMEMBERED_DEPTH) {
        SG_TRY(SG_PUSH(run->arena->host, &run->remembered, *value));
        SG_TRY(sg_map_put(run->arena->host, &run->positions, e, run->remembered.count - 1));
    }
    return SG_OK;
}

sg_status sg_expr_evaluate(const sg_arena *arena, sg_expr e, sg_value_source source, void *context,
                           sg_value *value) {
    SG_TRY(sg_expr_status(arena, e));
    evaluator run = {.arena = arena, .source = source, .context = context};
    sg_status status = evaluate_node(&run, sg_expr_node(arena, e), value);
    sg_map_free(arena->host, &run.positions);
    sg_memory_free(arena->host, run.remembered.items);
    return status;
}
