#include "lower/schedule.h"

#include <stdlib.h>

#include "expr/walk.h"
#include "lower/definitions.h"
#include "lower/precondition.h"

/* At one position, inputs come in the order of their grades, then asserts, then uses. */
enum { EVENT_ASSERT = SG_GRADE_COUNT, EVENT_USE };

typedef struct {
    int64_t position;
    int kind;
    uint32_t index;
    sg_expr expr;
    bool tentative; /* an assert that has a later event too */
} event;

typedef struct {
    sg_schedule *schedule;
    sg_env *env;
    const sg_host *host;
    const sg_placed_list *known;
    sg_definitions definitions;
    SG_VECTOR(int64_t) defined_at; /* by definition */
    SG_VECTOR(event) events;
    sg_exprs wanted;    /* a stack of symbols */
    sg_solver *settled; /* what holds by now; NULL before the first assert */
    sg_map asserted;
    uint32_t steps_placed;
} scheduler;

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_events(const void *first, const void *second) {
    const event *a = first, *b = second;
    int order = compare_numbers(a->position, b->position);
    order = order ? order : compare_numbers(a->kind, b->kind);
    return order ? order : compare_numbers(a->index, b->index);
}

static int compare_actions(const void *first, const void *second) {
    const sg_action *a = first, *b = second;
    int order = compare_numbers(a->position, b->position);
    return order ? order : compare_numbers(a->sequence, b->sequence);
}

static void sort_events(scheduler *self) {
    if (self->events.count > 1) {
        qsort(self->events.items, self->events.count, sizeof(event), compare_events);
    }
}

static sg_status define_symbols(scheduler *self) {
    for (uint32_t i = 0; i < self->known->count; i++) {
        sg_placed input = self->known->items[i];
        int grade = sg_definitions_grade(&self->env->arena, input.expr);
        SG_TRY(SG_PUSH(self->host, &self->events,
                       (event){input.position, grade, i, input.expr, false}));
    }
    sort_events(self);
    for (uint32_t i = 0; i < self->events.count; i++) {
        event input = self->events.items[i];
        SG_TRY(sg_definitions_offer(&self->definitions, input.index, input.expr));
        while (self->defined_at.count < self->definitions.found.count) {
            SG_TRY(SG_PUSH(self->host, &self->defined_at, input.position));
        }
    }
    self->events.count = 0;
    return SG_OK;
}

/* Leaves the symbols of `e` in `wanted`, and gives the position from which all are known. */
static sg_status want_symbols(scheduler *self, sg_expr e, int64_t deadline, int64_t *ready) {
    self->wanted.count = 0;
    SG_TRY(sg_expr_symbols(&self->env->arena, e, &self->wanted));
    *ready = self->wanted.count ? INT64_MIN : 0;
    for (uint32_t i = 0, index = 0; i < self->wanted.count; i++) {
        if (!sg_map_get(&self->definitions.by_symbol, self->wanted.items[i], &index) ||
            self->defined_at.items[index] > deadline) {
            self->schedule->unbound = self->wanted.items[i];
            return SG_NO_VALUE;
        }
        *ready = self->defined_at.items[index] > *ready ? self->defined_at.items[index] : *ready;
    }
    return SG_OK;
}

/* A divisor may be nonzero only by an earlier assert, whose symbols are known later. So an assert
 * that would overtake others gets a second event behind them. */
static sg_status list_assert(scheduler *self, uint32_t record, int64_t *latest) {
    sg_expr condition = self->env->records.items[record].condition;
    event next = {.kind = EVENT_ASSERT, .index = record, .expr = condition};
    SG_TRY(want_symbols(self, condition, INT64_MAX, &next.position));
    unsigned flags = sg_expr_node(&self->env->arena, condition)->flags;
    if (next.position < *latest && flags & (SG_HAS_NONLINEAR | SG_HAS_OPAQUE)) {
        SG_TRY(SG_PUSH(self->host, &self->events,
                       (event){*latest, EVENT_ASSERT, record, condition, false}));
        next.tentative = true;
    }
    *latest = next.position > *latest ? next.position : *latest;
    return SG_PUSH(self->host, &self->events, next);
}

static sg_status list_events(scheduler *self, const sg_placed_list *uses) {
    int64_t latest = INT64_MIN;
    for (uint32_t i = 0; i < self->env->records.count; i++) {
        if (self->env->records.items[i].deferred) {
            SG_TRY(list_assert(self, i, &latest));
        }
    }
    for (uint32_t i = 0; i < uses->count; i++) {
        sg_placed use = uses->items[i];
        SG_TRY(SG_PUSH(self->host, &self->events,
                       (event){use.position, EVENT_USE, i, use.expr, false}));
    }
    sort_events(self);
    return SG_OK;
}

static bool has_step(const scheduler *self, sg_expr e) {
    uint32_t step = 0;
    return sg_map_get(&self->schedule->code.step_of, e, &step);
}

/* symbol = (input - rest) // factor, without the steps that would change nothing. */
static sg_status emit_definition(scheduler *self, const sg_definition *definition) {
    sg_code *code = &self->schedule->code;
    sg_step step = {.op = SG_OP_SYMBOL, .operands = {definition->input}};
    const sg_step undo[] = {{SG_OP_SUB, definition->rest, {0}},
                            {SG_OP_FLOORDIV, definition->factor, {0}}};
    const sg_expr neutral[] = {SG_ZERO, SG_ONE};
    uint32_t index = 0;
    for (int i = 0; i < 2; i++) {
        if (undo[i].expr != neutral[i]) {
            SG_TRY(sg_code_append(code, step, &index));
            step = (sg_step){.op = undo[i].op, .operands = {index}};
            SG_TRY(sg_code_emit(code, undo[i].expr, &step.operands[1]));
        }
    }
    step.expr = definition->symbol;
    return sg_code_append(code, step, &index);
}

/* Gives each symbol in `wanted` a step, after those from which it is solved. */
static sg_status emit_wanted(scheduler *self) {
    sg_exprs *wanted = &self->wanted;
    while (wanted->count > 0) {
        uint32_t height = wanted->count, index = 0;
        sg_expr symbol = wanted->items[height - 1];
        if (has_step(self, symbol)) {
            wanted->count--;
            continue;
        }
        sg_map_get(&self->definitions.by_symbol, symbol, &index);
        const sg_definition *definition = &self->definitions.found.items[index];
        SG_TRY(sg_expr_symbols(&self->env->arena, definition->factor, wanted));
        SG_TRY(sg_expr_symbols(&self->env->arena, definition->rest, wanted));
        while (wanted->count > height && has_step(self, wanted->items[wanted->count - 1])) {
            wanted->count--;
        }
        if (wanted->count == height) {
            SG_TRY(emit_definition(self, definition));
        }
    }
    return SG_OK;
}

static sg_status add_action(scheduler *self, sg_action action) {
    action.sequence = self->schedule->actions.count;
    return SG_PUSH(self->host, &self->schedule->actions, action);
}

static sg_status compute(scheduler *self, const event *need, uint32_t *step) {
    sg_code *code = &self->schedule->code;
    if (sg_map_get(&code->step_of, need->expr, step)) {
        return SG_OK;
    }
    int64_t ready = 0;
    SG_TRY(want_symbols(self, need->expr, need->position, &ready));
    SG_TRY(emit_wanted(self));
    SG_TRY(sg_code_emit(code, need->expr, step));
    for (; self->steps_placed < code->steps.count; self->steps_placed++) {
        const sg_step *made = &code->steps.items[self->steps_placed];
        sg_action action = {.position = need->position, .step = self->steps_placed};
        if (made->op == SG_OP_SYMBOL) {
            /* A later node may resize the array in place. */
            action.position = self->known->items[made->operands[0]].position;
        }
        SG_TRY(add_action(self, action));
    }
    return SG_OK;
}

/* The environment's own solver knows every assert, and would prove each from itself. */
static sg_status start_from_guards(scheduler *self) {
    sg_env *env = self->env;
    self->settled = sg_solver_new(&env->arena);
    if (self->settled == NULL) {
        return SG_NO_MEMORY;
    }
    *sg_solver_settings_of(self->settled) = *sg_solver_settings_of(env->solver);
    for (uint32_t i = 0; i < env->symbols.count; i++) {
        const sg_symbol *symbol = &env->symbols.items[i];
        if (symbol->type == SG_TYPE_INT) {
            const sg_int *hint = symbol->has_hint ? &symbol->hint.integer : NULL;
            SG_TRY(sg_solver_declare(self->settled, symbol->expr, symbol->range, hint));
        }
    }
    for (uint32_t i = 0; i < env->records.count; i++) {
        bool consistent = true;
        if (!env->records.items[i].deferred) {
            SG_TRY(sg_solver_assume(self->settled, env->records.items[i].condition, &consistent));
        }
    }
    return SG_OK;
}

static sg_status can_evaluate(scheduler *self, sg_expr e, bool *safe) {
    sg_arena *arena = &self->env->arena;
    sg_map seen = {0};
    sg_exprs *nodes = &self->wanted;
    nodes->count = 0;
    sg_status status = sg_expr_postorder(arena, e, &seen, nodes);
    sg_map_free(self->host, &seen);
    SG_TRY(status);
    for (uint32_t i = 0; *safe && i < nodes->count; i++) {
        const sg_node *node = sg_expr_node(arena, nodes->items[i]);
        sg_expr needed = sg_precondition_of(arena, node, node->args);
        SG_TRY(sg_expr_status(arena, needed));
        SG_TRY(sg_solver_implies(self->settled, needed, safe));
    }
    return SG_OK;
}

static sg_status place_assert(scheduler *self, const event *next) {
    if (self->settled == NULL) {
        SG_TRY(start_from_guards(self));
    }
    uint32_t unused = 0;
    bool safe = true, implied = sg_map_get(&self->asserted, next->expr, &unused), consistent = true;
    if (next->tentative) {
        SG_TRY(can_evaluate(self, next->expr, &safe));
    }
    if (safe && !implied) {
        SG_TRY(sg_solver_implies(self->settled, next->expr, &implied));
    }
    if (!safe || implied) {
        return SG_OK;
    }
    sg_action action = {.position = next->position, .is_assert = true, .record = next->index};
    SG_TRY(compute(self, next, &action.step));
    SG_TRY(add_action(self, action));
    SG_TRY(sg_map_put(self->host, &self->asserted, next->expr, 0));
    return sg_solver_assume(self->settled, next->expr, &consistent);
}

static sg_status run(scheduler *self, const sg_placed_list *uses) {
    SG_TRY(define_symbols(self));
    SG_TRY(list_events(self, uses));
    for (uint32_t i = 0, step = 0; i < self->events.count; i++) {
        const event *next = &self->events.items[i];
        SG_TRY(next->kind == EVENT_USE ? compute(self, next, &step) : place_assert(self, next));
    }
    sg_schedule *schedule = self->schedule;
    if (schedule->actions.count > 1) {
        qsort(schedule->actions.items, schedule->actions.count, sizeof(sg_action), compare_actions);
    }
    return SG_OK;
}

sg_status sg_schedule_build(sg_schedule *schedule, sg_env *env, const sg_placed_list *known,
                            const sg_placed_list *uses) {
    *schedule = (sg_schedule){.code.arena = &env->arena};
    scheduler self = {.schedule = schedule,
                      .env = env,
                      .host = env->arena.host,
                      .known = known,
                      .definitions.arena = &env->arena};
    sg_status status = run(&self, uses);
    sg_definitions_free(&self.definitions);
    sg_memory_free(self.host, self.defined_at.items);
    sg_memory_free(self.host, self.events.items);
    sg_memory_free(self.host, self.wanted.items);
    sg_map_free(self.host, &self.asserted);
    if (self.settled != NULL) {
        sg_solver_free(self.settled);
    }
    return status;
}

void sg_schedule_free(sg_schedule *schedule) {
    sg_memory_free(schedule->code.arena->host, schedule->actions.items);
    sg_code_free(&schedule->code);
}
