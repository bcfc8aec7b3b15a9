/* The witness: one value for each symbol, under which every fact holds but those in doubt.
 *
 * It starts from the hints. A trial moves some symbols and checks only the facts that mention them,
 * so its cost does not grow with unrelated facts. A trial is then kept or taken back. */
#ifndef SG_SOLVER_WITNESS_H
#define SG_SOLVER_WITNESS_H

#include "solver/state.h"

/* A condition, and the truth value that is wanted of it. */
typedef struct {
    sg_expr condition;
    bool wanted;
} sg_goal;

/* By the plain evaluator. False where there is no value, as for a zero divisor. */
bool sg_witness_evaluate(sg_solver *solver, sg_expr e, sg_int *value);
bool sg_witness_meets(sg_solver *solver, sg_goal goal);

void sg_witness_move(sg_solver *solver, uint32_t symbol, sg_int value);

/* Makes replaced symbols follow the moves from `first_move` on, and tells whether the ranges and
 * facts that those touch hold. With a list, it appends all the facts that do not. */
bool sg_witness_check(sg_solver *solver, uint32_t first_move, sg_list *broken);

/* Whether the facts in doubt hold too. */
bool sg_witness_is_model(sg_solver *solver);

void sg_witness_take_back(sg_solver *solver, uint32_t first_move);
void sg_witness_keep(sg_solver *solver);

static inline sg_int sg_witness_value(const sg_solver *solver, uint32_t symbol) {
    return solver->symbols.items[symbol].value;
}

static inline sg_span sg_witness_range(const sg_solver *solver, uint32_t symbol) {
    return solver->symbols.items[symbol].note->known.span;
}

/* The value nearest to zero in the symbol's range. */
static inline sg_int sg_witness_origin(const sg_solver *solver, uint32_t symbol) {
    return sg_span_clamp(sg_witness_range(solver, symbol), 0);
}

static inline bool sg_witness_is_replaced(const sg_solver *solver, uint32_t symbol) {
    return solver->symbols.items[symbol].note->known.replacement != SG_NONE;
}

#endif
