#include "expr/walk.h"

#include "expr/intern.h"

sg_status sg_expr_postorder(const sg_arena *arena, sg_expr e, sg_map *seen, sg_exprs *order) {
    SG_TRY(sg_expr_status(arena, e));
    uint32_t position;
    if (sg_map_get(seen, e, &position)) {
        return SG_OK;
    }
    const sg_node *node = sg_expr_node(arena, e);
    for (uint32_t i = 0; i < node->count; i++) {
        SG_TRY(sg_expr_postorder(arena, node->args[i], seen, order));
    }
    SG_TRY(SG_PUSH(arena->host, order, e));
    return sg_map_put(arena->host, seen, e, order->count - 1);
}

sg_status sg_expr_symbols(const sg_arena *arena, sg_expr e, sg_exprs *symbols) {
    uint32_t start = symbols->count;
    sg_map seen = {0};
    sg_status status = sg_expr_postorder(arena, e, &seen, symbols);
    sg_map_free(arena->host, &seen);
    uint32_t end = status == SG_OK ? symbols->count : start;
    symbols->count = start;
    for (uint32_t i = start; i < end; i++) {
        if (sg_expr_node(arena, symbols->items[i])->kind == SG_SYMBOL) {
            symbols->items[symbols->count++] = symbols->items[i];
        }
    }
    if (symbols->count > start) {
        sg_exprs_sort_unique(symbols->items + start, symbols->count - start);
    }
    return status;
}

/* Overwrites each node in `order` with what it becomes. */
static sg_status substitute_all(sg_arena *arena, sg_exprs *order, const sg_map *positions,
                                sg_exprs *args, sg_symbol_mapper mapper, void *context) {
    for (uint32_t i = 0; i < order->count; i++) {
        const sg_node *node = sg_expr_node(arena, order->items[i]);
        SG_TRY(SG_RESERVE(arena->host, args, node->count));
        for (uint32_t j = 0; j < node->count; j++) {
            uint32_t position = 0;
            sg_map_get(positions, node->args[j], &position);
            args->items[j] = order->items[position];
        }
        order->items[i] = node->kind == SG_SYMBOL ? mapper(context, node->self)
                                                  : sg_expr_rebuild(arena, node->self, args->items);
        SG_TRY(sg_expr_status(arena, order->items[i]));
    }
    return SG_OK;
}

sg_expr sg_expr_substitute(sg_arena *arena, sg_expr e, sg_symbol_mapper mapper, void *context) {
    sg_map positions = {0};
    sg_exprs order = {0};
    sg_exprs args = {0};
    sg_status status = sg_expr_postorder(arena, e, &positions, &order);
    if (status == SG_OK) {
        status = substitute_all(arena, &order, &positions, &args, mapper, context);
    }
    sg_expr result = status == SG_OK ? order.items[order.count - 1] : sg_expr_fail(arena, status);
    sg_map_free(arena->host, &positions);
    sg_memory_free(arena->host, order.items);
    sg_memory_free(arena->host, args.items);
    return result;
}
