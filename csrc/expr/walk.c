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

typedef struct {
    const sg_arena *from;
    sg_arena *to;
    sg_symbol_mapper mapper;
    void *context;
    sg_map positions;
    sg_exprs order; /* each node is overwritten with what it becomes */
    sg_exprs args;
} translation;

static sg_status translate_node(translation *run, sg_expr *e) {
    const sg_node *node = sg_expr_node(run->from, *e);
    SG_TRY(SG_RESERVE(run->to->host, &run->args, node->count));
    for (uint32_t i = 0; i < node->count; i++) {
        uint32_t position = 0;
        sg_map_get(&run->positions, node->args[i], &position);
        run->args.items[i] = run->order.items[position];
    }
    if (node->kind == SG_SYMBOL) {
        *e = run->mapper(run->context, *e);
    } else if (run->from == run->to) {
        *e = sg_expr_rebuild(run->to, *e, run->args.items);
    } else {
        *e = sg_expr_build_like(run->to, node, run->args.items);
    }
    return sg_expr_status(run->to, *e);
}

sg_expr sg_expr_translate(const sg_arena *from, sg_expr e, sg_arena *to, sg_symbol_mapper mapper,
                          void *context) {
    translation run = {.from = from, .to = to, .mapper = mapper, .context = context};
    sg_status status = sg_expr_postorder(from, e, &run.positions, &run.order);
    for (uint32_t i = 0; i < run.order.count && status == SG_OK; i++) {
        status = translate_node(&run, &run.order.items[i]);
        e = run.order.items[i];
    }
    sg_map_free(from->host, &run.positions);
    sg_memory_free(from->host, run.order.items);
    sg_memory_free(to->host, run.args.items);
    return status == SG_OK ? e : sg_expr_fail(to, status);
}

sg_expr sg_expr_substitute(sg_arena *arena, sg_expr e, sg_symbol_mapper mapper, void *context) {
    return sg_expr_translate(arena, e, arena, mapper, context);
}
