/* The solver's life, its facts, and its verdicts. */
#include "solver/examples.h"
#include "solver/facts.h"
#include "solver/rewrite.h"
#include "solver/search.h"

enum { DEFAULT_BUDGET = 20000000 };

sg_solver *sg_solver_new(sg_arena *arena) {
    sg_solver *solver = sg_memory_allocate(arena->host, 1, sizeof *solver);
    if (solver != NULL) {
        *solver = (sg_solver){.arena = arena,
                              .work.host = arena->host,
                              .settings.budget = DEFAULT_BUDGET,
                              .epoch = 1};
    }
    return solver;
}

void sg_solver_free(sg_solver *solver) {
    if (solver == NULL) {
        return;
    }
    const sg_host *host = solver->work.host;
    sg_pool_free(host, &solver->work.scratch);
    sg_pool_free(host, &solver->note_pool);
    void *blocks[] = {(void *)solver->notes.items,
                      solver->trail.items,
                      solver->scopes.items,
                      solver->symbols.items,
                      solver->facts.items,
                      solver->uses.items,
                      solver->stated.items,
                      solver->doubts.items,
                      solver->moves.items,
                      solver->examples.values[false].items,
                      solver->examples.values[true].items,
                      solver};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        sg_memory_free(host, blocks[i]);
    }
}

sg_solver_settings *sg_solver_settings_of(sg_solver *solver) {
    return &solver->settings;
}

const sg_solver_counters *sg_solver_counters_of(const sg_solver *solver) {
    return &solver->counters;
}

static sg_symbol_state *state_of(sg_solver *solver, sg_expr symbol) {
    return &solver->symbols.items[sg_state_node(solver, symbol)->symbol];
}

sg_status sg_solver_declare(sg_solver *solver, sg_expr symbol, sg_range range, const sg_int *hint) {
    SG_TRY(sg_state_begin(solver));
    sg_span span = {range.has_low ? range.low : -SG_INFINITY,
                    range.has_high ? range.high : SG_INFINITY};
    sg_symbol_state *state = state_of(solver, symbol);
    state->note->known.span = span;
    state->value = sg_span_clamp(span, hint == NULL ? 0 : *hint);
    return SG_OK;
}

sg_status sg_solver_hint_float(sg_solver *solver, sg_expr symbol, double hint) {
    SG_TRY(sg_state_begin(solver));
    state_of(solver, symbol)->real = hint;
    return SG_OK;
}

sg_status sg_solver_assume(sg_solver *solver, sg_expr fact, bool *consistent) {
    SG_TRY(sg_expr_status(solver->arena, fact));
    SG_TRY(sg_state_begin(solver));
    *consistent = sg_facts_assume(solver, fact);
    return sg_state_end(solver);
}

sg_status sg_solver_push(sg_solver *solver) {
    return SG_PUSH(solver->work.host, &solver->scopes, sg_state_checkpoint(solver));
}

bool sg_solver_pop(sg_solver *solver) {
    if (solver->scopes.count == 0) {
        return false;
    }
    sg_state_roll_back(solver, solver->scopes.items[--solver->scopes.count]);
    return true;
}

sg_status sg_solver_replacement(sg_solver *solver, sg_expr symbol, sg_expr *replacement) {
    SG_TRY(sg_state_begin(solver));
    *replacement = sg_rewrite(solver, symbol);
    return sg_state_end(solver);
}

static sg_status end_question(sg_solver *solver, bool is_answered) {
    *(is_answered ? &solver->counters.answered[solver->rung] : &solver->counters.unknown) += 1;
    return sg_state_end(solver);
}

static sg_verdict verdict_of(sg_outcome fails, sg_outcome holds) {
    if (fails == SG_UNSOLVABLE || holds == SG_UNSOLVABLE) {
        return fails == SG_UNSOLVABLE ? SG_VERDICT_TRUE : SG_VERDICT_FALSE;
    }
    return fails == SG_SOLVABLE && holds == SG_SOLVABLE ? SG_VERDICT_CONTINGENT
                                                        : SG_VERDICT_UNKNOWN;
}

static sg_verdict decide(sg_solver *solver, sg_expr cond) {
    sg_outcome fails = sg_search_ask(solver, cond, false);
    return verdict_of(fails, fails == SG_UNSOLVABLE ? fails : sg_search_ask(solver, cond, true));
}

sg_status sg_solver_decide(sg_solver *solver, sg_expr cond, sg_verdict *verdict) {
    SG_TRY(sg_expr_status(solver->arena, cond));
    SG_TRY(sg_state_begin(solver));
    *verdict = decide(solver, cond);
    return end_question(solver, *verdict != SG_VERDICT_UNKNOWN);
}

sg_status sg_solver_implies(sg_solver *solver, sg_expr cond, bool *implied) {
    SG_TRY(sg_expr_status(solver->arena, cond));
    SG_TRY(sg_state_begin(solver));
    sg_outcome fails = sg_search_ask(solver, cond, false);
    *implied = fails == SG_UNSOLVABLE;
    return end_question(solver, fails != SG_UNDECIDED);
}

static sg_verdict prove(sg_solver *solver, sg_expr cond) {
    sg_examples *examples = &solver->examples;
    if (examples->condition == cond && examples->epoch == solver->epoch &&
        examples->symbol_count == solver->symbols.count && !solver->settings.skip[SG_RUNG_MEMO]) {
        return examples->verdict;
    }
    sg_state_reach(solver, cond == SG_TRUE || cond == SG_FALSE ? SG_RUNG_MEMO : SG_RUNG_INTERVALS);
    sg_outcome fails = sg_examples_find(solver, (sg_goal){cond, false});
    sg_outcome holds = sg_examples_find(solver, (sg_goal){cond, true});
    examples->condition = cond;
    examples->epoch = solver->epoch;
    examples->symbol_count = solver->symbols.count;
    examples->verdict = verdict_of(fails, holds);
    bool is_settled = fails == SG_UNSOLVABLE || holds == SG_UNSOLVABLE;
    if (is_settled && cond != SG_TRUE && cond != SG_FALSE && !solver->settings.skip[SG_RUNG_MEMO]) {
        sg_state_learn(solver, cond)->truth = fails == SG_UNSOLVABLE ? SG_TRUE : SG_FALSE;
    }
    return examples->verdict;
}

sg_status sg_solver_prove(sg_solver *solver, sg_expr cond, sg_verdict *verdict, sg_model *example,
                          sg_model *counterexample) {
    SG_TRY(sg_expr_status(solver->arena, cond));
    SG_TRY(sg_state_begin(solver));
    *verdict = prove(solver, cond);
    *example = sg_examples_model(solver, true);
    *counterexample = sg_examples_model(solver, false);
    return end_question(solver, *verdict != SG_VERDICT_UNKNOWN);
}
