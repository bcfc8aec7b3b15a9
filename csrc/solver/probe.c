#include "solver/probe.h"

enum {
    SYMBOLS_MOVED_ALONE = 3,
    FAR_STEP = 67, /* prime, so that it changes residues too */
    WIDE_PROBES = 2000,
    MOST_POINTS_ENUMERATED = 1 << 17,
};

/* Judges the moves from `first_move` on, and takes them back unless they reach the goal. */
static bool judge(sg_solver *solver, sg_goal goal, uint32_t first_move) {
    if (solver->moves.count > first_move && sg_witness_meets(solver, goal) &&
        sg_witness_check(solver, first_move, NULL)) {
        return true;
    }
    sg_witness_take_back(solver, first_move);
    return false;
}

static void move_within_range(sg_solver *solver, uint32_t symbol, sg_int from, sg_int step) {
    sg_witness_move(solver, symbol,
                    sg_span_clamp(sg_witness_range(solver, symbol), sg_saturating_add(from, step)));
}

static bool try_step(sg_solver *solver, sg_goal goal, uint32_t symbol, sg_int step) {
    uint32_t first_move = solver->moves.count;
    move_within_range(solver, symbol, sg_witness_value(solver, symbol), step);
    return judge(solver, goal, first_move);
}

static bool try_diagonal(sg_solver *solver, sg_goal goal, const sg_list *symbols, sg_int distance) {
    uint32_t first_move = solver->moves.count;
    for (uint32_t i = 0; i < symbols->count; i++) {
        uint32_t symbol = symbols->items[i];
        move_within_range(solver, symbol, sg_witness_origin(solver, symbol), distance);
    }
    return judge(solver, goal, first_move);
}

/* For a single relation, moves a symbol that is a term of it just far enough. */
static bool try_solving(sg_solver *solver, sg_goal goal) {
    const sg_node *node = sg_state_node(solver, goal.condition);
    sg_int value;
    if ((node->kind != SG_GE && node->kind != SG_EQ && node->kind != SG_NE) ||
        !sg_witness_evaluate(solver, node->args[0], &value)) {
        return false;
    }
    bool must_differ = node->kind != SG_GE && (node->kind == SG_NE) == goal.wanted;
    sg_span target =
        node->kind == SG_GE && !goal.wanted ? sg_span_at_most(-1) : sg_span_at_least(must_differ);
    target = node->kind == SG_GE || must_differ ? target : sg_span_point(0);
    sg_poly poly = sg_expr_poly(solver->arena, node->args[0]);
    for (uint32_t i = poly.count, tried = 0; i-- > 0 && tried < SYMBOLS_MOVED_ALONE;) {
        const sg_node *term = sg_state_node(solver, poly.monomials[i]);
        if (term->kind == SG_SYMBOL) {
            sg_span steps = sg_span_unscale(sg_span_shift(target, -value), poly.coefficients[i]);
            if (try_step(solver, goal, term->symbol, sg_span_clamp(steps, 0))) {
                return true;
            }
            tried++;
        }
    }
    return false;
}

bool sg_probe_nearby(sg_solver *solver, sg_goal goal, const sg_list *symbols) {
    if (try_solving(solver, goal) || try_diagonal(solver, goal, symbols, 0) ||
        try_diagonal(solver, goal, symbols, 1)) {
        return true;
    }
    for (uint32_t i = 0; i < symbols->count && i < SYMBOLS_MOVED_ALONE; i++) {
        if (try_step(solver, goal, symbols->items[i], FAR_STEP)) {
            return true;
        }
    }
    bool is_nonlinear = sg_state_node(solver, goal.condition)->flags & SG_HAS_NONLINEAR;
    for (sg_int distance = 8; is_nonlinear && distance <= 512; distance *= 8) {
        if (try_diagonal(solver, goal, symbols, distance)) {
            return true;
        }
    }
    return false;
}

/* SplitMix64 */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

bool sg_probe_widely(sg_solver *solver, sg_goal goal, const sg_list *symbols) {
    uint64_t state = 0;
    for (uint32_t probe = 0; probe < WIDE_PROBES && sg_work_spend(&solver->work, symbols->count);
         probe++) {
        uint32_t first_move = solver->moves.count;
        uint64_t most_bits = 2 + (uint64_t)probe * probe * 60 / WIDE_PROBES / WIDE_PROBES;
        for (uint32_t i = 0; i < symbols->count; i++) {
            uint32_t symbol = symbols->items[i];
            uint64_t random = next_random(&state);
            sg_int step = next_random(&state) >> (63 - (random >> 8) % most_bits);
            sg_int from =
                random & 3 ? sg_witness_origin(solver, symbol) : sg_witness_value(solver, symbol);
            bool downward = (random & 4) && sg_witness_range(solver, symbol).low < from;
            move_within_range(solver, symbol, from, downward ? -step : step);
        }
        if (judge(solver, goal, first_move)) {
            return true;
        }
    }
    return false;
}

/* SG_UNDECIDED where nothing is false but something has no value. */
static sg_outcome judge_point(sg_solver *solver, sg_goal goal, const sg_list *facts) {
    sg_outcome outcome = SG_SOLVABLE;
    for (uint32_t i = 0; i <= facts->count; i++) {
        sg_goal part =
            i == 0 ? goal : (sg_goal){solver->facts.items[facts->items[i - 1]].condition, true};
        sg_int value;
        if (!sg_witness_evaluate(solver, part.condition, &value)) {
            outcome = SG_UNDECIDED;
        } else if ((value != 0) != part.wanted) {
            return SG_UNSOLVABLE;
        }
    }
    return outcome;
}

sg_int sg_probe_count_points(const sg_solver *solver, const sg_list *symbols) {
    sg_int points = 1;
    for (uint32_t i = 0; i < symbols->count; i++) {
        sg_int width = sg_span_width(sg_witness_range(solver, symbols->items[i]));
        points = sg_saturating_mul(points, sg_saturating_add(width, 1));
    }
    return points > MOST_POINTS_ENUMERATED ? SG_INFINITY : points;
}

sg_outcome sg_probe_exhaustively(sg_solver *solver, sg_goal goal, const sg_list *symbols,
                                 const sg_list *facts) {
    sg_int points = sg_probe_count_points(solver, symbols);
    if (points == SG_INFINITY) {
        return SG_UNDECIDED;
    }
    sg_outcome outcome = SG_UNSOLVABLE;
    uint32_t first_move = solver->moves.count;
    for (uint32_t point = 0; point < points; point++) {
        if (!sg_work_spend(&solver->work, 1)) {
            return SG_UNDECIDED;
        }
        for (uint32_t i = 0, digits = point; i < symbols->count; i++) {
            sg_span range = sg_witness_range(solver, symbols->items[i]);
            uint64_t base = (uint64_t)(uint32_t)sg_span_width(range) + 1;
            sg_witness_move(solver, symbols->items[i], range.low + digits % base);
            digits = (uint32_t)(digits / base);
        }
        sg_outcome at_point = judge_point(solver, goal, facts);
        if (at_point == SG_SOLVABLE) {
            return at_point;
        }
        outcome = at_point == SG_UNDECIDED ? at_point : outcome;
        sg_witness_take_back(solver, first_move);
    }
    return outcome;
}
