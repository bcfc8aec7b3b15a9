/* A plan as a flat program over 64-bit registers.
 *
 * The first registers are the plan's inputs. Every other one holds a constant, or is written by
 * exactly one instruction, so a set of registers can be used for one run after another. */
#ifndef SG_LOWER_MACHINE_H
#define SG_LOWER_MACHINE_H

#include "lower/code.h"
#include "lower/plan.h"

typedef union {
    int64_t integer; /* 0 or 1 for a bool */
    double real;
} sg_register;

/* Besides these, an instruction's kind can be an sg_op on integers and bools. */
enum {
    SG_DO_ANY_TYPES = SG_OP_COUNT,
    SG_DO_REQUIRE_EQ, /* these four are in the order of sg_op */
    SG_DO_REQUIRE_NE,
    SG_DO_REQUIRE_LT,
    SG_DO_REQUIRE_LE,
};

typedef struct {
    uint8_t kind;
    uint8_t op;       /* sg_op */
    uint8_t types[3]; /* sg_type */
    uint32_t target;  /* a register; of a requirement, the index of its check */
    uint32_t operands[3];
} sg_instruction;

typedef struct {
    sg_code code; /* a step's index is its register */
    SG_VECTOR(sg_instruction) instructions;
    SG_VECTOR(uint32_t) outputs; /* registers */
    bool only_compares;          /* each instruction requires == or <=, within 64 bits */
    bool has_wide_constant;      /* so only exact arithmetic can run it */
} sg_machine;

/* Free the machine whether or not this succeeds, and before the plan. A zeroed one may be freed. */
sg_status sg_machine_build(sg_machine *machine, sg_plan *plan);
void sg_machine_free(sg_machine *machine);

static inline uint32_t sg_machine_register_count(const sg_machine *machine) {
    return machine->code.steps.count;
}

/* Writes the constants. */
void sg_machine_prepare(const sg_machine *machine, sg_register *registers);

typedef enum { SG_RUN_FAILED, SG_RUN_PASSED, SG_RUN_OVERFLOWED } sg_run_result;

/* Unless it passed, `stop` is the instruction at which it ended. Allocates nothing. */
sg_run_result sg_machine_run(const sg_machine *machine, sg_register *registers, uint32_t *stop);

/* Most instructions are these, and two comparisons cost less than a jump by kind. */
static inline bool sg_machine_is_met_requirement(const sg_instruction *next,
                                                 const sg_register *registers) {
    int64_t a = registers[next->operands[0]].integer, b = registers[next->operands[1]].integer;
    return next->kind == SG_DO_REQUIRE_EQ ? a == b : next->kind == SG_DO_REQUIRE_LE && a <= b;
}

/* The common run, inline. False says nothing: sg_machine_run has the last word. */
static inline bool sg_machine_is_met(const sg_machine *machine, const sg_register *registers) {
    if (!machine->only_compares) {
        return false;
    }
    for (size_t i = 0; i < machine->instructions.count; i++) {
        if (!sg_machine_is_met_requirement(&machine->instructions.items[i], registers)) {
            return false;
        }
    }
    return true;
}

/* The check that an instruction works towards; UINT32_MAX if it only computes an output. */
uint32_t sg_machine_check_at(const sg_machine *machine, uint32_t instruction);

#endif
