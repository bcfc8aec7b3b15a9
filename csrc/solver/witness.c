#include "solver/witness.h"

#include "expr/walk.h"

static const double FLOAT_STEP = 1.0 / 16;

static sg_status read_symbol(void *context, uint32_t symbol, sg_value *value) {
    sg_solver *solver = context;
    const sg_symbol_state *state = &solver->symbols.items[symbol];
    solver->work.spent += 2;
    *value = state->is_float ? sg_value_float(state->real + (double)state->value * FLOAT_STEP)
                             : sg_value_int(state->value);
    return SG_OK;
}

bool sg_witness_evaluate(sg_solver *solver, sg_expr e, sg_int *value) {
    sg_value result;
    sg_status status = sg_expr_evaluate(solver->arena, e, read_symbol, solver, &result);
    sg_work_spend(&solver->work, sg_state_node(solver, e)->depth);
    if (status == SG_NO_MEMORY) {
        sg_work_check(&solver->work, status);
    }
    *value = status == SG_OK ? result.integer : 0;
    return status == SG_OK;
}

bool sg_witness_meets(sg_solver *solver, sg_goal goal) {
    sg_int value;
    return sg_witness_evaluate(solver, goal.condition, &value) && (value != 0) == goal.wanted;
}

void sg_witness_move(sg_solver *solver, uint32_t symbol, sg_int value) {
    sg_move move = {.symbol = symbol, .before = sg_witness_value(solver, symbol)};
    /* Staying put counts as a move while there are doubts, so that the symbol's facts are checked.
     */
    if ((value != move.before || solver->doubts.count > 0) &&
        sg_work_check(&solver->work, SG_RESERVE(solver->work.host, &solver->moves, 1))) {
        solver->moves.items[solver->moves.count++] = move;
        solver->symbols.items[symbol].value = value;
    }
}

static const sg_use *use_at(const sg_solver *solver, uint32_t position) {
    return position == 0 ? NULL : &solver->uses.items[position - 1];
}

static const sg_use *last_use_of_move(const sg_solver *solver, uint32_t move) {
    return use_at(solver, solver->symbols.items[solver->moves.items[move].symbol].last_use);
}

/* Each symbol that follows is one more move, so its own dependents follow in turn. */
static void follow_replacements(sg_solver *solver, uint32_t first_move) {
    for (uint32_t move = first_move; move < solver->moves.count; move++) {
        for (const sg_use *use = last_use_of_move(solver, move);
             use != NULL && sg_work_spend(&solver->work, 1); use = use_at(solver, use->earlier)) {
            sg_expr defined = solver->facts.items[use->fact].defines;
            uint32_t symbol =
                defined == SG_NONE ? use->symbol : sg_state_node(solver, defined)->symbol;
            sg_int value;
            if (symbol != use->symbol &&
                sg_witness_evaluate(solver, solver->symbols.items[symbol].note->known.replacement,
                                    &value) &&
                value != sg_witness_value(solver, symbol)) {
                sg_witness_move(solver, symbol, value);
            }
        }
    }
}

/* The range of a replaced symbol counts as part of the fact that defines it. */
static bool fact_holds(sg_solver *solver, const sg_fact *fact) {
    if (fact->defines != SG_NONE) {
        uint32_t symbol = sg_state_node(solver, fact->defines)->symbol;
        if (!sg_span_holds(sg_witness_range(solver, symbol), sg_witness_value(solver, symbol))) {
            return false;
        }
    }
    return sg_witness_meets(solver, (sg_goal){fact->condition, true});
}

bool sg_witness_check(sg_solver *solver, uint32_t first_move, sg_list *broken) {
    follow_replacements(solver, first_move);
    uint32_t trial = sg_state_stamp(solver);
    bool holds = true;
    for (uint32_t move = first_move; move < solver->moves.count; move++) {
        uint32_t symbol = solver->moves.items[move].symbol;
        holds &= sg_span_holds(sg_witness_range(solver, symbol), sg_witness_value(solver, symbol));
        for (const sg_use *use = last_use_of_move(solver, move); use != NULL;
             use = use_at(solver, use->earlier)) {
            if ((!holds && broken == NULL) || !sg_work_spend(&solver->work, 1)) {
                return false;
            }
            sg_fact *fact = &solver->facts.items[use->fact];
            if (fact->checked_in != trial && !fact_holds(solver, fact)) {
                holds = false;
                if (broken != NULL) {
                    sg_list_push(&solver->work, broken, use->fact);
                }
            }
            fact->checked_in = trial;
        }
    }
    return holds && solver->work.failure == SG_OK;
}

bool sg_witness_is_model(sg_solver *solver) {
    for (uint32_t i = 0; i < solver->doubts.count; i++) {
        if (!fact_holds(solver, &solver->facts.items[solver->doubts.items[i]])) {
            return false;
        }
    }
    return true;
}

void sg_witness_take_back(sg_solver *solver, uint32_t first_move) {
    while (solver->moves.count > first_move) {
        const sg_move *move = &solver->moves.items[--solver->moves.count];
        solver->symbols.items[move->symbol].value = move->before;
    }
}

void sg_witness_keep(sg_solver *solver) {
    solver->moves.count = 0;
    if (sg_witness_is_model(solver)) {
        solver->doubts.count = 0;
    }
}
