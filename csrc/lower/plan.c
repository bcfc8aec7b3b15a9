#include "lower/plan.h"

#include <stdlib.h>

#include "expr/intern.h"
#include "lower/definitions.h"
#include "lower/precondition.h"
#include "lower/prune.h"

typedef struct {
    sg_plan *plan;
    sg_arena *arena; /* the plan's */
    sg_env *env;
    const sg_plan_request *request;
    sg_definitions definitions;
    sg_map images;   /* from the environment's expressions to the plan's */
    sg_map raising;  /* from the plan's expressions to whether they may raise */
    sg_map added;    /* the conditions that have a check */
    sg_exprs copies; /* a stack of translated arguments */
    sg_cause cause;  /* of the checks now being added */
} planner;

/* Adding checks. */

static sg_status may_raise(planner *self, sg_expr e, bool *result) {
    const sg_node *node = sg_expr_node(self->arena, e);
    uint32_t known = 0;
    if (!(node->flags & SG_HAS_NONLINEAR) || sg_map_get(&self->raising, e, &known)) {
        *result = known || node->flags & SG_HAS_OPAQUE;
        return SG_OK;
    }
    sg_int divisor = 0;
    *result = node->flags & SG_HAS_OPAQUE ||
              (node->kind == SG_FLOORDIV && !sg_expr_as_int(self->arena, node->args[1], &divisor));
    for (uint32_t i = 0; i < node->count && !*result; i++) {
        SG_TRY(may_raise(self, node->args[i], result));
    }
    return sg_map_put(self->arena->host, &self->raising, e, *result);
}

/* Makes `input` the subject, if the equation can be read as `input == value`. */
static sg_status try_subject(planner *self, sg_check *check, uint32_t input) {
    const sg_node *equation = sg_expr_node(self->arena, check->condition);
    if (equation->kind != SG_EQ) {
        return SG_OK;
    }
    sg_definition line = {.symbol = self->arena->symbols.items[input]};
    sg_int factor = 0;
    SG_TRY(sg_definitions_isolate(self->arena, equation->args[0], &line));
    if (line.factor == SG_NONE || !sg_expr_as_int(self->arena, line.factor, &factor) ||
        sg_int_abs(factor) != 1) {
        return SG_OK;
    }
    check->subject = input;
    check->value = sg_expr_affine(self->arena, -factor, line.rest, 0);
    return sg_expr_status(self->arena, check->value);
}

/* The subject of a guard is its latest input that stands alone on one side. */
static sg_status choose_subject(planner *self, sg_check *check) {
    const sg_node *equation = sg_expr_node(self->arena, check->condition);
    if (equation->kind != SG_EQ) {
        return SG_OK;
    }
    sg_poly poly = sg_expr_poly(self->arena, equation->args[0]);
    uint32_t positive = 0;
    for (uint32_t i = 0; i < poly.count; i++) {
        positive += poly.coefficients[i] > 0;
    }
    for (uint32_t i = poly.count; i-- > 0 && check->subject == SG_NO_SUBJECT;) {
        const sg_node *term = sg_expr_node(self->arena, poly.monomials[i]);
        uint32_t on_its_side = poly.coefficients[i] > 0 ? positive : poly.count - positive;
        if (term->kind == SG_SYMBOL && on_its_side == 1) {
            SG_TRY(try_subject(self, check, term->symbol));
        }
    }
    return SG_OK;
}

static sg_status add_check(planner *self, sg_check check) {
    bool excuse_raises = false;
    SG_TRY(may_raise(self, check.condition, &check.may_raise));
    SG_TRY(may_raise(self, check.excuse, &excuse_raises));
    check.may_raise |= excuse_raises;
    check.cause = self->cause;
    check.sequence = self->plan->checks.count;
    return SG_PUSH(self->arena->host, &self->plan->checks, check);
}

static sg_status add_condition(planner *self, sg_expr condition) {
    SG_TRY(sg_expr_status(self->arena, condition));
    uint32_t unused = 0;
    if (condition == SG_TRUE || sg_map_get(&self->added, condition, &unused)) {
        return SG_OK;
    }
    SG_TRY(sg_map_put(self->arena->host, &self->added, condition, 0));
    const sg_node *node = sg_expr_node(self->arena, condition);
    if (node->kind == SG_AND) {
        for (uint32_t i = 0; i < node->count; i++) {
            SG_TRY(add_condition(self, node->args[i]));
        }
        return SG_OK;
    }
    sg_check check = {.condition = condition,
                      .excuse = SG_FALSE,
                      .subject = SG_NO_SUBJECT,
                      .shares_symbols = true};
    SG_TRY(choose_subject(self, &check));
    return add_check(self, check);
}

/* Translating into the plan's arena. */

static sg_status translate(planner *self, sg_expr e, sg_expr *image) {
    const sg_node *node = sg_expr_node(&self->env->arena, e);
    sg_value constant;
    if (sg_map_get(&self->images, e, image)) {
        return SG_OK;
    }
    if (sg_expr_as_value(&self->env->arena, e, &constant)) {
        *image = sg_expr_constant(self->arena, constant);
        return sg_expr_status(self->arena, *image);
    }
    if (node->kind == SG_SYMBOL) {
        self->plan->unbound = e;
        return SG_NO_VALUE;
    }
    uint32_t base = self->copies.count;
    for (uint32_t i = 0; i < node->count; i++) {
        SG_TRY(translate(self, node->args[i], image));
        SG_TRY(SG_PUSH(self->arena->host, &self->copies, *image));
    }
    /* The environment may have left this to a runtime assert, which runs too late for a guard. */
    SG_TRY(add_condition(self, sg_precondition_of(self->arena, node, self->copies.items + base)));
    *image = sg_expr_build_like(self->arena, node, self->copies.items + base);
    self->copies.count = base;
    SG_TRY(sg_expr_status(self->arena, *image));
    return sg_map_put(self->arena->host, &self->images, e, *image);
}

/* The stages. */

static sg_status create_inputs(planner *self) {
    for (uint32_t i = 0; i < self->request->inputs.count; i++) {
        const sg_node *node = sg_expr_node(&self->env->arena, self->request->inputs.items[i].expr);
        sg_type type = node->type == SG_TYPE_FLOAT ? SG_TYPE_FLOAT : SG_TYPE_INT;
        SG_TRY(sg_expr_status(self->arena, sg_expr_symbol(self->arena, type, 0)));
    }
    return SG_OK;
}

/* A stride can be meaningless, so it defines only what the sizes and scalars do not. */
static sg_status find_definitions(planner *self) {
    for (int round = 0; round < 2 * SG_GRADE_COUNT; round++) {
        for (uint32_t i = 0; i < self->request->inputs.count; i++) {
            const sg_input *input = &self->request->inputs.items[i];
            int delay = input->kind >= SG_INPUT_STRIDE ? SG_GRADE_COUNT : 0;
            if (sg_definitions_grade(&self->env->arena, input->expr) + delay == round) {
                SG_TRY(sg_definitions_offer(&self->definitions, i, input->expr));
            }
        }
    }
    return SG_OK;
}

static sg_status define_symbol(planner *self, const sg_definition *definition) {
    sg_expr image = self->arena->symbols.items[definition->input];
    self->cause = (sg_cause){SG_CAUSE_INPUT, definition->input};
    if (definition->factor != SG_ONE || definition->rest != SG_ZERO) {
        sg_expr factor = SG_NONE, rest = SG_NONE;
        SG_TRY(translate(self, definition->factor, &factor));
        SG_TRY(translate(self, definition->rest, &rest));
        SG_TRY(add_condition(self, sg_expr_relation(self->arena, SG_NE, factor)));
        image = sg_expr_floordiv(self->arena, sg_expr_sub(self->arena, image, rest), factor);
        SG_TRY(sg_expr_status(self->arena, image));
    }
    return sg_map_put(self->arena->host, &self->images, definition->symbol, image);
}

/* A stride means nothing on an axis of size 1, or in an empty array. */
static sg_status excuse_stride(planner *self, const sg_input *stride, sg_expr *excuse) {
    sg_arena *arena = self->arena;
    for (uint32_t axis = 0; axis < stride->rank; axis++) {
        sg_expr size = SG_NONE;
        SG_TRY(translate(self, self->request->shapes.items[stride->shape + axis], &size));
        *excuse = sg_expr_or(arena, *excuse, sg_expr_compare(arena, SG_OP_EQ, size, SG_ZERO));
        if (axis == (uint32_t)stride->axis) {
            *excuse = sg_expr_or(arena, *excuse, sg_expr_compare(arena, SG_OP_EQ, size, SG_ONE));
        }
    }
    return sg_expr_status(arena, *excuse);
}

static sg_status check_input(planner *self, uint32_t index) {
    const sg_input *input = &self->request->inputs.items[index];
    sg_expr sides[2] = {self->arena->symbols.items[index], SG_NONE};
    self->cause = (sg_cause){SG_CAUSE_INPUT, index};
    SG_TRY(translate(self, input->expr, &sides[1]));
    if (sides[0] == sides[1]) {
        return SG_OK;
    }
    sg_check check = {.condition = sg_expr_apply(self->arena, SG_OP_EQ, sides),
                      .excuse = SG_FALSE,
                      .subject = SG_NO_SUBJECT};
    SG_TRY(sg_expr_status(self->arena, check.condition));
    SG_TRY(try_subject(self, &check, index));
    if (input->kind == SG_INPUT_STRIDE) {
        SG_TRY(excuse_stride(self, input, &check.excuse));
    } else if (check.subject == SG_NO_SUBJECT) {
        return add_condition(self, check.condition); /* such as `size % 3 == 0` */
    }
    return check.condition == SG_TRUE || check.excuse == SG_TRUE ? SG_OK : add_check(self, check);
}

static sg_status check_guards(planner *self) {
    uint32_t guard_count = 0;
    for (uint32_t i = 0; i < self->env->records.count; i++) {
        const sg_record *record = &self->env->records.items[i];
        sg_expr condition = SG_NONE;
        if (!record->deferred) {
            self->cause = (sg_cause){SG_CAUSE_GUARD, guard_count++};
            SG_TRY(translate(self, record->condition, &condition));
            SG_TRY(add_condition(self, condition));
        }
    }
    return SG_OK;
}

static sg_status check_ranges(planner *self) {
    sg_arena *arena = self->arena;
    for (uint32_t i = 0; i < self->env->symbols.count; i++) {
        const sg_symbol *symbol = &self->env->symbols.items[i];
        sg_expr image = SG_NONE;
        if (symbol->type != SG_TYPE_INT || !sg_map_get(&self->images, symbol->expr, &image)) {
            continue;
        }
        self->cause = (sg_cause){SG_CAUSE_RANGE, i};
        if (symbol->range.has_low) {
            sg_expr low = sg_expr_int(arena, symbol->range.low);
            SG_TRY(add_condition(self, sg_expr_compare(arena, SG_OP_LE, low, image)));
        }
        if (symbol->range.has_high) {
            sg_expr high = sg_expr_int(arena, symbol->range.high);
            SG_TRY(add_condition(self, sg_expr_compare(arena, SG_OP_LE, image, high)));
        }
    }
    return SG_OK;
}

/* What is said of one input goes in the order of the inputs, ahead of the other guards. */
static uint64_t section_of(const sg_check *check) {
    if (check->may_raise) {
        return UINT64_MAX;
    }
    return check->cause.kind == SG_CAUSE_INPUT ? check->cause.index : check->subject;
}

static int compare_checks(const void *first, const void *second) {
    const sg_check *a = first, *b = second;
    if (section_of(a) != section_of(b)) {
        return section_of(a) < section_of(b) ? -1 : 1;
    }
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static sg_status order_and_prune(planner *self) {
    sg_plan *plan = self->plan;
    if (plan->checks.count == 0) {
        return SG_OK;
    }
    qsort(plan->checks.items, plan->checks.count, sizeof(sg_check), compare_checks);
    SG_TRY(sg_prune_checks(plan, self->env, self->request));
    uint32_t kept = 0;
    for (uint32_t i = 0; i < plan->checks.count; i++) {
        if (!plan->checks.items[i].redundant) {
            plan->checks.items[kept++] = plan->checks.items[i];
        }
    }
    plan->checks.count = kept;
    return SG_OK;
}

static sg_status build(planner *self, const sg_host *host) {
    SG_TRY(sg_arena_init(self->arena, host));
    SG_TRY(create_inputs(self));
    SG_TRY(find_definitions(self));
    for (uint32_t i = 0; i < self->definitions.found.count; i++) {
        SG_TRY(define_symbol(self, &self->definitions.found.items[i]));
    }
    for (uint32_t i = 0; i < self->request->inputs.count; i++) {
        SG_TRY(check_input(self, i));
    }
    SG_TRY(check_guards(self));
    SG_TRY(check_ranges(self));
    for (uint32_t i = 0; i < self->request->outputs.count; i++) {
        sg_expr output = SG_NONE;
        SG_TRY(translate(self, self->request->outputs.items[i], &output));
        SG_TRY(SG_PUSH(self->arena->host, &self->plan->outputs, output));
    }
    return order_and_prune(self);
}

sg_status sg_plan_build(sg_plan *plan, const sg_host *host, sg_env *env,
                        const sg_plan_request *request) {
    *plan = (sg_plan){0};
    planner self = {.plan = plan,
                    .arena = &plan->arena,
                    .env = env,
                    .request = request,
                    .definitions.arena = &env->arena};
    sg_status status = build(&self, host);
    sg_definitions_free(&self.definitions);
    sg_map_free(host, &self.images);
    sg_map_free(host, &self.raising);
    sg_map_free(host, &self.added);
    sg_memory_free(host, self.copies.items);
    return status;
}

void sg_plan_free(sg_plan *plan) {
    if (plan->arena.host != NULL) {
        sg_memory_free(plan->arena.host, plan->checks.items);
        sg_memory_free(plan->arena.host, plan->outputs.items);
        sg_arena_free(&plan->arena);
    }
}

void sg_plan_request_free(const sg_host *host, sg_plan_request *request) {
    sg_memory_free(host, request->inputs.items);
    sg_memory_free(host, request->shapes.items);
    sg_memory_free(host, request->outputs.items);
}
