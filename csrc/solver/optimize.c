/* Least and greatest values, by bisection between what is refuted and what a model reaches. */
#include "solver/examples.h"
#include "solver/facts.h"
#include "solver/interval.h"
#include "solver/rewrite.h"
#include "solver/search.h"

/* An expression that can fall this far below a value it takes counts as unbounded. */
#define UNBOUNDED_DROP ((sg_int)1 << 90)

enum { STEP_SHARE = 4 };

/* No model has a value below `floor`, and the search need not look above `reached`. */
typedef struct {
    sg_expr e;
    sg_int floor, reached;
    bool keeps_models; /* the witness stays at the lowest value found */
} descent;

/* Asks whether the value can be at most `limit`, and narrows the descent by the answer. */
static void step(sg_solver *solver, descent *d, sg_int limit) {
    sg_arena *arena = solver->arena;
    sg_expr below = sg_expr_relation(arena, SG_GE, sg_expr_affine(arena, -1, d->e, limit));
    uint32_t first_move = solver->moves.count;
    uint64_t work_limit = sg_work_share(&solver->work, STEP_SHARE);
    sg_outcome outcome = SG_UNDECIDED;
    if (sg_state_built(solver, below, SG_NONE) != SG_NONE) {
        outcome = sg_search_find(solver, (sg_goal){sg_rewrite(solver, below), true});
    }
    solver->work.limit = work_limit;
    sg_int value;
    if (outcome == SG_UNSOLVABLE) {
        d->floor = limit + 1;
    } else {
        bool has_value = outcome == SG_SOLVABLE && sg_witness_evaluate(solver, d->e, &value);
        d->reached = has_value && value < limit ? value : limit;
    }
    if (outcome != SG_SOLVABLE || !d->keeps_models) {
        sg_witness_take_back(solver, first_move);
    }
}

/* The greatest lower bound of `e` that can be shown, or -SG_INFINITY. */
static sg_int lowest(sg_solver *solver, sg_expr e, bool keeps_models) {
    sg_span span = sg_interval_of(solver, e);
    if (e == SG_NONE) {
        return span.low;
    }
    descent d = {.e = e, .floor = span.low, .keeps_models = keeps_models};
    sg_witness_evaluate(solver, e, &d.reached);
    d.reached = sg_span_clamp(span, d.reached);
    if (d.floor < d.reached) { /* the interval is often tight */
        step(solver, &d,
             sg_span_has_low(span) ? d.floor : sg_saturating_add(d.reached, -UNBOUNDED_DROP));
    }
    /* So is the value at hand. Gallop down from it, until halving is the shorter step. */
    for (sg_int drop = 1;
         d.floor != -SG_INFINITY && d.floor < d.reached && sg_work_spend(&solver->work, 1);
         drop = sg_saturating_mul(drop, 16)) {
        sg_int half = sg_span_width((sg_span){d.floor, d.reached - 1}) / 2 + 1;
        step(solver, &d, d.reached - (drop < half ? drop : half));
    }
    return d.floor;
}

static sg_range range_of(sg_span span) {
    sg_range range = {.has_low = sg_span_has_low(span), .has_high = sg_span_has_high(span)};
    range.low = range.has_low ? span.low : 0;
    range.high = range.has_high ? span.high : 0;
    return range;
}

static sg_span quick_span(sg_solver *solver, sg_expr e) {
    sg_span as_written = sg_interval_of(solver, e);
    return sg_span_meet(as_written, sg_interval_of(solver, sg_rewrite(solver, e)));
}

sg_status sg_solver_interval(sg_solver *solver, sg_expr expr, sg_range *range) {
    SG_TRY(sg_expr_status(solver->arena, expr));
    SG_TRY(sg_state_begin(solver));
    *range = range_of(quick_span(solver, expr));
    return sg_state_end(solver);
}

sg_status sg_solver_bounds(sg_solver *solver, sg_expr expr, sg_range *range) {
    SG_TRY(sg_expr_status(solver->arena, expr));
    SG_TRY(sg_state_begin(solver));
    sg_expr e = sg_rewrite(solver, expr);
    uint64_t limit = sg_work_share(&solver->work, 2);
    sg_span span = {.low = lowest(solver, e, false)};
    solver->work.limit = limit;
    span.high = -lowest(solver, sg_expr_neg(solver->arena, e), false);
    *range = range_of(sg_span_meet(span, quick_span(solver, expr)));
    return sg_state_end(solver);
}

/* Moves the witness to where `e` is least, and assumes that it stays there. */
static void pin_lowest(sg_solver *solver, sg_expr e) {
    sg_int value;
    if (sg_state_built(solver, e, SG_NONE) == SG_NONE) {
        return;
    }
    lowest(solver, sg_rewrite(solver, e), true);
    sg_witness_keep(solver);
    if (sg_witness_evaluate(solver, e, &value)) {
        sg_expr pinned =
            sg_expr_compare(solver->arena, SG_OP_EQ, e, sg_expr_int(solver->arena, value));
        sg_facts_assume(solver, sg_state_built(solver, pinned, SG_TRUE));
    }
}

static void minimize(sg_solver *solver, sg_expr symbol) {
    sg_arena *arena = solver->arena;
    solver->work.limit = solver->work.spent + solver->settings.budget;
    if (sg_span_has_low(sg_interval_of(solver, symbol)) ||
        lowest(solver, sg_rewrite(solver, symbol), false) != -SG_INFINITY) {
        pin_lowest(solver, symbol);
        return;
    }
    sg_expr negated = sg_expr_neg(arena, symbol);
    pin_lowest(solver, sg_expr_max(arena, (sg_expr[]){symbol, negated}, 2));
    pin_lowest(solver, negated);
}

static sg_verdict find_smallest(sg_solver *solver, sg_expr cond, const sg_expr *order,
                                size_t count) {
    if (!sg_facts_assume(solver, cond)) {
        return SG_VERDICT_FALSE;
    }
    if (!sg_witness_is_model(solver)) {
        return SG_VERDICT_UNKNOWN;
    }
    for (size_t i = 0; i < count && solver->work.failure == SG_OK; i++) {
        minimize(solver, order[i]);
    }
    return sg_examples_record(solver, (sg_goal){cond, true}) ? SG_VERDICT_TRUE : SG_VERDICT_UNKNOWN;
}

sg_status sg_solver_smallest(sg_solver *solver, sg_expr cond, const sg_expr *order, size_t count,
                             sg_verdict *found, sg_model *model) {
    SG_TRY(sg_expr_status(solver->arena, cond));
    SG_TRY(sg_state_begin(solver));
    sg_checkpoint checkpoint = sg_state_checkpoint(solver);
    *found = find_smallest(solver, cond, order, count);
    *model = *found == SG_VERDICT_TRUE ? sg_examples_model(solver, true) : (sg_model){0};
    sg_state_roll_back(solver, checkpoint);
    return sg_state_end(solver);
}
