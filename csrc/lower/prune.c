/* The solver takes every divisor to be nonzero. So a check that may raise is never used to drop one
 * before it, which might be the very check on its divisor. */
#include "lower/prune.h"

typedef struct {
    sg_plan *plan;
    sg_solver *solver;
    SG_VECTOR(uint32_t) candidates; /* of two that say the same, the earlier here is dropped */
} pruner;

static sg_status declare_inputs(pruner *self, sg_env *env, const sg_plan_request *request) {
    const sg_arena *arena = &self->plan->arena;
    for (uint32_t i = 0; i < request->inputs.count; i++) {
        const sg_input *input = &request->inputs.items[i];
        sg_expr symbol = arena->symbols.items[i];
        if (sg_expr_node(arena, symbol)->type == SG_TYPE_INT) {
            sg_value value = sg_value_int(0);
            sg_status status = sg_env_hint(env, input->expr, &value);
            if (status == SG_NO_MEMORY || status == SG_INTERRUPTED) {
                return status;
            }
            const sg_int *hint = status == SG_OK ? &value.integer : NULL;
            sg_range range = {.has_low = input->kind == SG_INPUT_SIZE};
            SG_TRY(sg_solver_declare(self->solver, symbol, range, hint));
        }
    }
    return SG_OK;
}

static sg_status assume_check(pruner *self, const sg_check *check) {
    bool consistent = true;
    return check->redundant ? SG_OK : sg_solver_assume(self->solver, check->condition, &consistent);
}

static sg_status assume_candidates(pruner *self, uint32_t start, uint32_t end) {
    for (uint32_t i = start; i < end; i++) {
        SG_TRY(assume_check(self, &self->plan->checks.items[self->candidates.items[i]]));
    }
    return SG_OK;
}

/* Tests each candidate in the span against all the others, given a solver that holds those outside
 * it. Halving keeps that to n log n assumptions. */
static sg_status prune_span(pruner *self, uint32_t start, uint32_t end) {
    if (end - start == 1) {
        sg_check *check = &self->plan->checks.items[self->candidates.items[start]];
        return sg_solver_implies(self->solver, check->condition, &check->redundant);
    }
    uint32_t middle = start + (end - start) / 2;
    SG_TRY(sg_solver_push(self->solver));
    SG_TRY(assume_candidates(self, middle, end));
    SG_TRY(prune_span(self, start, middle));
    sg_solver_pop(self->solver);
    SG_TRY(sg_solver_push(self->solver));
    SG_TRY(assume_candidates(self, start, middle));
    SG_TRY(prune_span(self, middle, end));
    sg_solver_pop(self->solver);
    return SG_OK;
}

/* Going backwards drops a range before a guard, which has a line to show, and keeps the range of
 * the earlier of two equal symbols. */
static sg_status prune_total_checks(pruner *self) {
    sg_plan *plan = self->plan;
    for (uint32_t i = plan->checks.count; i-- > 0;) {
        if (plan->checks.items[i].shares_symbols && !plan->checks.items[i].may_raise) {
            SG_TRY(SG_PUSH(plan->arena.host, &self->candidates, i));
        }
    }
    if (self->candidates.count > 0) {
        SG_TRY(prune_span(self, 0, self->candidates.count));
    }
    return assume_candidates(self, 0, self->candidates.count);
}

static sg_status narrow_excuse(pruner *self, sg_check *check) {
    sg_arena *arena = &self->plan->arena;
    const sg_node *excuse = sg_expr_node(arena, check->excuse);
    uint32_t count = excuse->kind == SG_OR ? excuse->count : 1;
    sg_expr narrowed = SG_FALSE;
    for (uint32_t i = 0; i < count; i++) {
        sg_expr option = excuse->kind == SG_OR ? excuse->args[i] : excuse->self;
        sg_expr negation = sg_expr_not(arena, option);
        bool impossible = false;
        SG_TRY(sg_expr_status(arena, negation));
        SG_TRY(sg_solver_implies(self->solver, negation, &impossible));
        narrowed = impossible ? narrowed : sg_expr_or(arena, narrowed, option);
    }
    check->excuse = narrowed;
    return sg_expr_status(arena, narrowed);
}

static sg_status prune(pruner *self, sg_env *env, const sg_plan_request *request) {
    *sg_solver_settings_of(self->solver) = *sg_solver_settings_of(env->solver);
    SG_TRY(declare_inputs(self, env, request));
    SG_TRY(prune_total_checks(self));
    for (uint32_t i = 0; i < self->plan->checks.count; i++) {
        sg_check *check = &self->plan->checks.items[i];
        if (check->excuse != SG_FALSE) {
            SG_TRY(narrow_excuse(self, check));
        } else if (check->shares_symbols && check->may_raise) {
            SG_TRY(sg_solver_implies(self->solver, check->condition, &check->redundant));
            SG_TRY(assume_check(self, check));
        }
    }
    return SG_OK;
}

sg_status sg_prune_checks(sg_plan *plan, sg_env *env, const sg_plan_request *request) {
    pruner self = {.plan = plan, .solver = sg_solver_new(&plan->arena)};
    if (self.solver == NULL) {
        return SG_NO_MEMORY;
    }
    sg_status status = prune(&self, env, request);
    sg_solver_free(self.solver);
    sg_memory_free(plan->arena.host, self.candidates.items);
    return status;
}
