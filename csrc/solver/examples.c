#include "solver/examples.h"

#include "solver/rewrite.h"
#include "solver/search.h"

enum { SMALL_ENOUGH = 32, STEPS_TRIED_IN_TURN = 3, SHRINKING_PASSES = 3, BOXES = 8 };

static sg_int distance(const sg_solver *solver, uint32_t symbol) {
    if (solver->symbols.items[symbol].is_float || sg_witness_is_replaced(solver, symbol)) {
        return 0;
    }
    return sg_int_abs(sg_witness_value(solver, symbol)) -
           sg_int_abs(sg_witness_origin(solver, symbol));
}

/* Moves `symbol` to the given distance from its origin, if the goal and the facts allow. */
static bool try_distance(sg_solver *solver, sg_goal goal, uint32_t symbol, sg_int steps) {
    uint32_t first_move = solver->moves.count;
    sg_int origin = sg_witness_origin(solver, symbol);
    sg_witness_move(solver, symbol,
                    sg_witness_value(solver, symbol) < 0 ? origin - steps : origin + steps);
    if (sg_witness_meets(solver, goal) && sg_witness_check(solver, first_move, NULL)) {
        return true;
    }
    sg_witness_take_back(solver, first_move);
    return false;
}

static bool shrink_symbol(sg_solver *solver, sg_goal goal, uint32_t symbol) {
    sg_int before = distance(solver, symbol);
    sg_int too_near = 0;
    for (; too_near < before && too_near < STEPS_TRIED_IN_TURN; too_near++) {
        if (try_distance(solver, goal, symbol, too_near)) {
            return true;
        }
    }
    if (too_near >= before || !try_distance(solver, goal, symbol, before - 1)) {
        return false;
    }
    for (sg_int far = before - 1; too_near < far && sg_work_spend(&solver->work, 1);) {
        sg_int middle = too_near + (far - too_near) / 2;
        if (try_distance(solver, goal, symbol, middle)) {
            far = middle;
        } else {
            too_near = middle + 1;
        }
    }
    return true;
}

/* Shrinks one symbol at a time, and gives the greatest distance that is left. */
static sg_int shrink_greedily(sg_solver *solver, sg_goal goal) {
    sg_int greatest = 0;
    bool again = true;
    for (int pass = 0; again && pass < SHRINKING_PASSES; pass++) {
        uint32_t left_far = 0;
        again = false;
        greatest = 0;
        for (uint32_t symbol = 0; symbol < solver->symbols.count; symbol++) {
            if (distance(solver, symbol) > 0 && sg_work_spend(&solver->work, 1)) {
                again |= shrink_symbol(solver, goal, symbol) && left_far > 0;
            }
            left_far += distance(solver, symbol) > 0;
            greatest = distance(solver, symbol) > greatest ? distance(solver, symbol) : greatest;
        }
    }
    return greatest;
}

/* The goal, with every symbol that is beyond `radius` of its origin kept within it. */
static sg_expr within_box(sg_solver *solver, sg_goal goal, sg_int radius) {
    sg_arena *arena = solver->arena;
    sg_list parts = {0};
    sg_list_push(&solver->work, &parts,
                 goal.wanted ? goal.condition : sg_expr_not(arena, goal.condition));
    for (uint32_t symbol = 0; symbol < solver->symbols.count; symbol++) {
        if (distance(solver, symbol) > radius) {
            sg_expr e = arena->symbols.items[symbol];
            sg_int reach = sg_int_abs(sg_witness_origin(solver, symbol)) + radius;
            for (int sign = sg_witness_range(solver, symbol).low < 0 ? 1 : -1; sign >= -1;
                 sign -= 2) {
                sg_list_push(&solver->work, &parts,
                             sg_expr_relation(arena, SG_GE, sg_expr_affine(arena, sign, e, reach)));
            }
        }
    }
    return sg_state_built(solver, sg_expr_junction(arena, SG_AND, parts.items, parts.count),
                          SG_FALSE);
}

/* Symbols that can only shrink together need a search. */
static void shrink(sg_solver *solver, sg_goal goal) {
    sg_int greatest = shrink_greedily(solver, goal);
    for (int box = 0; box < BOXES && greatest > SMALL_ENOUGH; box++) {
        uint32_t first_move = solver->moves.count;
        uint64_t limit = sg_work_share(&solver->work, 16);
        sg_goal boxed = {within_box(solver, goal, greatest / 4), true};
        bool found = sg_search_find(solver, boxed) == SG_SOLVABLE;
        solver->work.limit = limit;
        sg_int smaller = found ? shrink_greedily(solver, goal) : greatest;
        if (smaller >= greatest) {
            sg_witness_take_back(solver, first_move);
            return;
        }
        greatest = smaller;
    }
}

static bool recheck(sg_solver *solver, sg_goal goal) {
    bool holds = sg_witness_meets(solver, goal);
    for (uint32_t i = 0; holds && i < solver->stated.count; i++) {
        holds = sg_witness_meets(solver, (sg_goal){solver->stated.items[i], true});
    }
    for (uint32_t symbol = 0; holds && symbol < solver->symbols.count; symbol++) {
        holds = sg_span_holds(sg_witness_range(solver, symbol), sg_witness_value(solver, symbol));
    }
    return holds;
}

bool sg_examples_record(sg_solver *solver, sg_goal goal) {
    sg_examples *examples = &solver->examples;
    examples->condition = SG_NONE;
    examples->values[goal.wanted].count = 0;
    sg_status status = SG_RESERVE(solver->work.host, &examples->values[goal.wanted],
                                  (size_t)solver->symbols.count + 1);
    examples->found[goal.wanted] = sg_work_check(&solver->work, status) && recheck(solver, goal);
    for (uint32_t i = 0; examples->found[goal.wanted] && i < solver->symbols.count; i++) {
        examples->values[goal.wanted].items[i] = sg_witness_value(solver, i);
    }
    return examples->found[goal.wanted];
}

sg_model sg_examples_model(const sg_solver *solver, bool wanted) {
    if (!solver->examples.found[wanted]) {
        return (sg_model){0};
    }
    return (sg_model){solver->examples.values[wanted].items, solver->symbols.count};
}

sg_outcome sg_examples_find(sg_solver *solver, sg_goal goal) {
    sg_goal rewritten = {sg_rewrite(solver, goal.condition), goal.wanted};
    sg_outcome outcome = sg_search_find(solver, rewritten);
    solver->examples.found[goal.wanted] = false;
    if (outcome == SG_SOLVABLE) {
        sg_rung rung = solver->rung;
        shrink(solver, rewritten);
        solver->rung = rung;
        outcome = sg_examples_record(solver, goal) ? outcome : SG_UNDECIDED;
    }
    sg_witness_take_back(solver, 0);
    return outcome;
}
