#include "lower/definitions.h"

#include "expr/walk.h"

struct sg_pending_input {
    uint32_t input;
    sg_expr expr;
    uint32_t unknowns;
};

/* A link in the list of the pending inputs that mention one symbol. */
struct sg_waiter {
    uint32_t pending, next;
};

#define NO_WAITER UINT32_MAX

typedef struct {
    sg_expr from, to;
} exchange;

static sg_expr exchange_symbol(void *context, sg_expr symbol) {
    const exchange *pair = context;
    return symbol == pair->from ? pair->to : symbol;
}

sg_status sg_definitions_isolate(sg_arena *arena, sg_expr e, sg_definition *definition) {
    sg_expr symbol = definition->symbol;
    definition->factor = e == symbol ? SG_ONE : SG_NONE;
    definition->rest = SG_ZERO;
    const sg_node *node = sg_expr_node(arena, e);
    if (e == symbol || node->type != SG_TYPE_INT ||
        sg_expr_node(arena, symbol)->type != node->type) {
        return SG_OK;
    }
    sg_expr rest = sg_expr_substitute(arena, e, exchange_symbol, &(exchange){symbol, SG_ZERO});
    sg_expr at_one = sg_expr_substitute(arena, e, exchange_symbol, &(exchange){symbol, SG_ONE});
    sg_expr factor = sg_expr_sub(arena, at_one, rest);
    sg_expr line = sg_expr_add(arena, sg_expr_mul(arena, factor, symbol), rest);
    if (line == e && factor != SG_ZERO) {
        definition->factor = factor;
        definition->rest = rest;
    }
    /* Any other failure, such as the symbol being a divisor, shows that `e` is no line. */
    return sg_expr_status(arena, line) == SG_NO_MEMORY ? SG_NO_MEMORY : SG_OK;
}

int sg_definitions_grade(const sg_arena *arena, sg_expr e) {
    const sg_node *node = sg_expr_node(arena, e);
    if (node->kind == SG_SYMBOL) {
        return SG_GRADE_SYMBOL;
    }
    if (node->kind == SG_POLY && node->count == 1 && sg_int_abs(node->coefficients[0]) == 1 &&
        sg_expr_node(arena, node->args[0])->kind == SG_SYMBOL) {
        return SG_GRADE_SHIFTED;
    }
    return node->flags & SG_HAS_NONLINEAR ? SG_GRADE_OTHER : SG_GRADE_LINEAR;
}

/* Leaves in `symbols` those of `e` that are not defined. */
static sg_status list_unknowns(sg_definitions *self, sg_expr e) {
    self->symbols.count = 0;
    SG_TRY(sg_expr_symbols(self->arena, e, &self->symbols));
    uint32_t kept = 0;
    for (uint32_t i = 0, index = 0; i < self->symbols.count; i++) {
        if (!sg_map_get(&self->by_symbol, self->symbols.items[i], &index)) {
            self->symbols.items[kept++] = self->symbols.items[i];
        }
    }
    self->symbols.count = kept;
    return SG_OK;
}

static sg_status try_to_define(sg_definitions *self, uint32_t input, sg_expr e) {
    if (self->symbols.count != 1) {
        return SG_OK;
    }
    sg_definition definition = {.input = input, .symbol = self->symbols.items[0]};
    SG_TRY(sg_definitions_isolate(self->arena, e, &definition));
    if (definition.factor == SG_NONE) {
        return SG_OK;
    }
    SG_TRY(sg_map_put(self->arena->host, &self->by_symbol, definition.symbol, self->found.count));
    return SG_PUSH(self->arena->host, &self->found, definition);
}

static sg_status wait_for_unknowns(sg_definitions *self, uint32_t input, sg_expr e) {
    const sg_host *host = self->arena->host;
    for (uint32_t i = 0; i < self->symbols.count; i++) {
        struct sg_waiter waiter = {self->pending.count, NO_WAITER};
        sg_map_get(&self->first_waiter, self->symbols.items[i], &waiter.next);
        SG_TRY(sg_map_put(host, &self->first_waiter, self->symbols.items[i], self->waiters.count));
        SG_TRY(SG_PUSH(host, &self->waiters, waiter));
    }
    return SG_PUSH(host, &self->pending, (struct sg_pending_input){input, e, self->symbols.count});
}

static sg_status wake_waiters(sg_definitions *self, sg_expr symbol) {
    uint32_t link = NO_WAITER;
    sg_map_get(&self->first_waiter, symbol, &link);
    for (; link != NO_WAITER; link = self->waiters.items[link].next) {
        struct sg_pending_input *pending = &self->pending.items[self->waiters.items[link].pending];
        if (--pending->unknowns == 1) {
            SG_TRY(list_unknowns(self, pending->expr));
            SG_TRY(try_to_define(self, pending->input, pending->expr));
        }
    }
    return SG_OK;
}

sg_status sg_definitions_offer(sg_definitions *definitions, uint32_t input, sg_expr e) {
    SG_TRY(list_unknowns(definitions, e));
    if (definitions->symbols.count > 1) {
        return wait_for_unknowns(definitions, input, e);
    }
    uint32_t next = definitions->found.count;
    SG_TRY(try_to_define(definitions, input, e));
    for (; next < definitions->found.count; next++) {
        SG_TRY(wake_waiters(definitions, definitions->found.items[next].symbol));
    }
    return SG_OK;
}

void sg_definitions_free(sg_definitions *definitions) {
    const sg_host *host = definitions->arena->host;
    sg_memory_free(host, definitions->found.items);
    sg_memory_free(host, definitions->pending.items);
    sg_memory_free(host, definitions->waiters.items);
    sg_memory_free(host, definitions->symbols.items);
    sg_map_free(host, &definitions->by_symbol);
    sg_map_free(host, &definitions->first_waiter);
}
