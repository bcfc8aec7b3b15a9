#include "lower/machine.h"

/* Building. */

static sg_type type_of(const sg_code *code, uint32_t step) {
    return (sg_type)sg_expr_node(code->arena, code->steps.items[step].expr)->type;
}

static bool runs_on_integers(sg_op op) {
    return op == SG_OP_ITE || (op >= SG_OP_ADD && op <= SG_OP_MOD) || op == SG_OP_MIN ||
           op == SG_OP_MAX || (op >= SG_OP_EQ && op <= SG_OP_NOT);
}

static sg_status add_instruction(sg_machine *machine, uint32_t index) {
    const sg_code *code = &machine->code;
    const sg_step *step = &code->steps.items[index];
    sg_int constant = 0;
    if (step->op == SG_OP_CONST) {
        machine->has_wide_constant |=
            sg_expr_as_int(code->arena, step->expr, &constant) && !sg_int_is_small(constant);
        return SG_OK;
    }
    sg_instruction next = {.op = (uint8_t)step->op, .target = index};
    bool integers = runs_on_integers(step->op);
    for (uint32_t i = 0; i < sg_step_operand_count(step); i++) {
        next.operands[i] = step->operands[i];
        next.types[i] = (uint8_t)type_of(code, step->operands[i]);
        integers &= next.types[i] != SG_TYPE_FLOAT;
    }
    next.kind = integers ? next.op : (uint8_t)SG_DO_ANY_TYPES;
    return SG_PUSH(code->arena->host, &machine->instructions, next);
}

static sg_status compute(sg_machine *machine, sg_expr e, uint32_t *result) {
    uint32_t first_new = machine->code.steps.count;
    SG_TRY(sg_code_emit(&machine->code, e, result));
    for (uint32_t i = first_new; i < machine->code.steps.count; i++) {
        SG_TRY(add_instruction(machine, i));
    }
    return SG_OK;
}

/* The condition as one comparison of integers, by ==, !=, < or <=. */
static sg_status as_comparison(sg_arena *arena, sg_expr condition, sg_view *view) {
    SG_TRY(sg_expr_status(arena, condition));
    sg_kind kind = (sg_kind)sg_expr_node(arena, condition)->kind;
    *view = (sg_view){SG_OP_NE, 2, {condition, SG_ZERO}};
    if (kind == SG_GE || kind == SG_EQ || kind == SG_NE) {
        SG_TRY(sg_expr_view(arena, condition, view));
    }
    if (view->op == SG_OP_GT || view->op == SG_OP_GE) {
        sg_op mirrored = view->op == SG_OP_GT ? SG_OP_LT : SG_OP_LE;
        *view = (sg_view){mirrored, 2, {view->operands[1], view->operands[0]}};
    }
    return SG_OK;
}

static sg_status require(sg_machine *machine, const sg_check *check, uint32_t index) {
    sg_arena *arena = machine->code.arena;
    sg_view view;
    SG_TRY(as_comparison(arena, sg_expr_or(arena, check->condition, check->excuse), &view));
    sg_instruction next = {.kind = (uint8_t)(SG_DO_REQUIRE_EQ + (view.op - SG_OP_EQ)),
                           .op = (uint8_t)view.op,
                           .target = index};
    SG_TRY(compute(machine, view.operands[0], &next.operands[0]));
    SG_TRY(compute(machine, view.operands[1], &next.operands[1]));
    return SG_PUSH(arena->host, &machine->instructions, next);
}

sg_status sg_machine_build(sg_machine *machine, sg_plan *plan) {
    *machine = (sg_machine){.code.arena = &plan->arena};
    uint32_t index = 0;
    for (uint32_t i = 0; i < plan->arena.symbols.count; i++) {
        sg_step input = {SG_OP_SYMBOL, plan->arena.symbols.items[i], {i}};
        SG_TRY(sg_code_append(&machine->code, input, &index));
    }
    for (uint32_t i = 0; i < plan->checks.count; i++) {
        SG_TRY(require(machine, &plan->checks.items[i], i));
    }
    for (uint32_t i = 0; i < plan->outputs.count; i++) {
        SG_TRY(compute(machine, plan->outputs.items[i], &index));
        SG_TRY(SG_PUSH(plan->arena.host, &machine->outputs, index));
    }
    machine->only_compares = !machine->has_wide_constant;
    for (uint32_t i = 0; i < machine->instructions.count; i++) {
        uint8_t kind = machine->instructions.items[i].kind;
        machine->only_compares &= kind == SG_DO_REQUIRE_EQ || kind == SG_DO_REQUIRE_LE;
    }
    return SG_OK;
}

void sg_machine_free(sg_machine *machine) {
    if (machine->code.arena != NULL) {
        sg_memory_free(machine->code.arena->host, machine->instructions.items);
        sg_memory_free(machine->code.arena->host, machine->outputs.items);
        sg_code_free(&machine->code);
    }
}

/* Running. */

static sg_register to_register(sg_value value) {
    return value.type == SG_TYPE_FLOAT ? (sg_register){.real = value.real}
                                       : (sg_register){.integer = (int64_t)value.integer};
}

void sg_machine_prepare(const sg_machine *machine, sg_register *registers) {
    for (uint32_t i = 0; i < machine->code.steps.count; i++) {
        sg_value value = sg_value_int(0);
        sg_expr_as_value(machine->code.arena, machine->code.steps.items[i].expr, &value);
        registers[i] = to_register(value);
    }
}

static sg_run_result run_any_types(const sg_instruction *next, sg_register *registers) {
    sg_value operands[3], result;
    for (uint32_t i = 0; i < sg_op_arity((sg_op)next->op); i++) {
        sg_register operand = registers[next->operands[i]];
        operands[i] = next->types[i] == SG_TYPE_FLOAT
                          ? sg_value_float(operand.real)
                          : (sg_value){.type = (sg_type)next->types[i], .integer = operand.integer};
    }
    sg_status status = sg_value_apply((sg_op)next->op, operands, &result);
    if (status != SG_OK) {
        return status == SG_OVERFLOW ? SG_RUN_OVERFLOWED : SG_RUN_FAILED;
    }
    if (result.type != SG_TYPE_FLOAT && !sg_int_is_small(result.integer)) {
        return SG_RUN_OVERFLOWED;
    }
    registers[next->target] = to_register(result);
    return SG_RUN_PASSED;
}

static sg_run_result divide(bool remainder, int64_t a, int64_t b, int64_t *result) {
    if (b == 0) {
        return SG_RUN_FAILED;
    }
    if (a == INT64_MIN) {
        return SG_RUN_OVERFLOWED;
    }
    *result = (int64_t)(remainder ? sg_int_mod(a, b) : sg_int_floordiv(a, b));
    return SG_RUN_PASSED;
}

static int64_t select_or_compare(const sg_instruction *next, int64_t a, int64_t b, int64_t c) {
    switch (next->kind) {
    case SG_OP_ITE:
        return a ? b : c;
    case SG_OP_MIN:
        return a < b ? a : b;
    case SG_OP_MAX:
        return a > b ? a : b;
    case SG_OP_EQ:
        return a == b;
    case SG_OP_NE:
        return a != b;
    case SG_OP_LT:
        return a < b;
    case SG_OP_LE:
        return a <= b;
    case SG_OP_GT:
        return a > b;
    case SG_OP_GE:
        return a >= b;
    case SG_OP_AND:
        return a & b;
    case SG_OP_OR:
        return a | b;
    default:
        return !a;
    }
}

static inline sg_run_result execute(const sg_instruction *next, sg_register *registers) {
    int64_t a = registers[next->operands[0]].integer, b = registers[next->operands[1]].integer;
    bool overflowed = false;
    switch (next->kind) {
    case SG_DO_REQUIRE_EQ:
        return a == b ? SG_RUN_PASSED : SG_RUN_FAILED;
    case SG_DO_REQUIRE_NE:
        return a != b ? SG_RUN_PASSED : SG_RUN_FAILED;
    case SG_DO_REQUIRE_LT:
        return a < b ? SG_RUN_PASSED : SG_RUN_FAILED;
    case SG_DO_REQUIRE_LE:
        return a <= b ? SG_RUN_PASSED : SG_RUN_FAILED;
    case SG_DO_ANY_TYPES:
        return run_any_types(next, registers);
    case SG_OP_FLOORDIV:
    case SG_OP_MOD:
        return divide(next->kind == SG_OP_MOD, a, b, &registers[next->target].integer);
    case SG_OP_ADD:
        overflowed = __builtin_add_overflow(a, b, &registers[next->target].integer);
        break;
    case SG_OP_SUB:
        overflowed = __builtin_sub_overflow(a, b, &registers[next->target].integer);
        break;
    case SG_OP_MUL:
        overflowed = __builtin_mul_overflow(a, b, &registers[next->target].integer);
        break;
    default:
        registers[next->target].integer =
            select_or_compare(next, a, b, registers[next->operands[2]].integer);
    }
    return overflowed ? SG_RUN_OVERFLOWED : SG_RUN_PASSED;
}

sg_run_result sg_machine_run(const sg_machine *machine, sg_register *registers, uint32_t *stop) {
    if (machine->has_wide_constant) {
        return SG_RUN_OVERFLOWED;
    }
    const sg_instruction *instructions = machine->instructions.items;
    for (uint32_t i = 0, count = machine->instructions.count; i < count; i++) {
        if (sg_machine_is_met_requirement(&instructions[i], registers)) {
            continue;
        }
        sg_run_result result = execute(&instructions[i], registers);
        if (result != SG_RUN_PASSED) {
            *stop = i;
            return result;
        }
    }
    return SG_RUN_PASSED;
}

uint32_t sg_machine_check_at(const sg_machine *machine, uint32_t instruction) {
    for (uint32_t i = instruction; i < machine->instructions.count; i++) {
        if (machine->instructions.items[i].kind >= SG_DO_REQUIRE_EQ) {
            return machine->instructions.items[i].target;
        }
    }
    return UINT32_MAX;
}
