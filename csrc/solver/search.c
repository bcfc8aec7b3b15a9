/* The engine is given few facts at first. If it finds no solution with those, there is none. If it
 * finds one, the facts that it breaks join in. So a question costs what its own facts cost. */
#include "solver/search.h"

#include "solver/probe.h"
#include "solver/rewrite.h"
#include "solver/translate.h"

enum {
    FIRST_FACTS = 6,
    FACTS_SCANNED_AT_FIRST = 24,
    ROUNDS_BEFORE_DOUBLING = 3,
    SIDE_SHARE = 16,
    WORK_BEFORE_ENUMERATING = 20000,
    WORK_PER_POINT = 64,
};

typedef struct {
    sg_solver *solver;
    sg_goal goal;
    uint32_t stamp;
    sg_list facts;   /* those that take part */
    sg_list symbols; /* of the goal and of those facts */
    uint32_t spread; /* the symbols before this one have all their facts taking part */
} search;

/* Stamps on notes do not last, so the symbols are gathered anew, in the same order. */
static void gather_symbols(search *s) {
    uint32_t walk = sg_state_stamp(s->solver);
    s->symbols.count = 0;
    sg_state_gather(s->solver, s->goal.condition, walk, &s->symbols);
    for (uint32_t i = 0; i < s->facts.count; i++) {
        sg_state_gather(s->solver, s->solver->facts.items[s->facts.items[i]].condition, walk,
                        &s->symbols);
    }
}

static void include(search *s, uint32_t position) {
    sg_fact *fact = &s->solver->facts.items[position];
    if (fact->included_in != s->stamp) {
        fact->included_in = s->stamp;
        sg_list_push(&s->solver->work, &s->facts, position);
    }
}

static void include_first_facts(search *s) {
    sg_solver *solver = s->solver;
    uint32_t scanned = 0;
    for (uint32_t i = 0; i < s->symbols.count; i++) {
        for (uint32_t at = solver->symbols.items[s->symbols.items[i]].last_use; at != 0;
             at = solver->uses.items[at - 1].earlier) {
            if (s->facts.count == FIRST_FACTS || scanned++ == FACTS_SCANNED_AT_FIRST) {
                return;
            }
            const sg_fact *fact = &solver->facts.items[solver->uses.items[at - 1].fact];
            const sg_node *node = sg_state_node(solver, fact->condition);
            bool is_cheap = !(node->flags & (SG_HAS_NONLINEAR | SG_HAS_OPAQUE));
            if (is_cheap && fact->defines == SG_NONE &&
                !sg_state_note(solver, fact->condition)->known.is_restated) {
                include(s, solver->uses.items[at - 1].fact);
            }
        }
    }
}

/* Includes the facts nearest to those taking part, until there are `count`. */
static void spread(search *s, uint32_t count) {
    sg_solver *solver = s->solver;
    gather_symbols(s);
    uint32_t walk = solver->stamp;
    for (; s->spread < s->symbols.count && s->facts.count < count; s->spread++) {
        for (uint32_t at = solver->symbols.items[s->symbols.items[s->spread]].last_use;
             at != 0 && sg_work_spend(&solver->work, 1); at = solver->uses.items[at - 1].earlier) {
            uint32_t fact = solver->uses.items[at - 1].fact;
            include(s, fact);
            sg_state_gather(solver, solver->facts.items[fact].condition, walk, &s->symbols);
        }
    }
}

/* The engine, or enumeration where the engine cannot tell or knows too little of opaque atoms. */
static sg_outcome solve_included(search *s, uint32_t first_move) {
    sg_solver *solver = s->solver;
    uint64_t limit = sg_work_share(&solver->work, 2);
    sg_int points = sg_probe_count_points(solver, &s->symbols);
    if (points != SG_INFINITY && !solver->settings.skip[SG_RUNG_MODELS]) {
        /* The engine need not work much harder than enumeration would. */
        sg_work_allow(&solver->work, WORK_BEFORE_ENUMERATING + WORK_PER_POINT * (uint64_t)points);
    }
    sg_outcome outcome = sg_translate_and_solve(solver, s->goal, &s->facts);
    solver->work.limit = limit;
    bool holds = outcome == SG_SOLVABLE && sg_witness_meets(solver, s->goal);
    for (uint32_t i = 0; holds && i < s->facts.count; i++) {
        sg_goal fact = {solver->facts.items[s->facts.items[i]].condition, true};
        holds = sg_witness_meets(solver, fact);
    }
    if (holds || outcome == SG_UNSOLVABLE) {
        return outcome;
    }
    sg_witness_take_back(solver, first_move);
    sg_state_reach(solver, SG_RUNG_PRODUCTS);
    limit = sg_work_share(&solver->work, 2);
    outcome = sg_probe_exhaustively(solver, s->goal, &s->symbols, &s->facts);
    solver->work.limit = limit;
    return outcome;
}

static bool probe_widely(search *s) {
    sg_solver *solver = s->solver;
    sg_list free_symbols = {0};
    for (uint32_t i = 0; i < s->symbols.count; i++) {
        if (!sg_witness_is_replaced(solver, s->symbols.items[i])) {
            sg_list_push(&solver->work, &free_symbols, s->symbols.items[i]);
        }
    }
    uint64_t limit = sg_work_share(&solver->work, 8);
    bool found = sg_probe_widely(solver, s->goal, &free_symbols);
    solver->work.limit = limit;
    return found;
}

static sg_outcome solve_with_growing_facts(search *s) {
    sg_solver *solver = s->solver;
    uint32_t first_move = solver->moves.count;
    include_first_facts(s);
    for (uint32_t round = 0; sg_work_spend(&solver->work, 1); round++) {
        if (s->facts.count > 0) {
            gather_symbols(s);
        }
        sg_outcome outcome = solve_included(s, first_move);
        uint32_t count = s->facts.count;
        sg_list broken = {0};
        if (outcome == SG_UNSOLVABLE ||
            (outcome == SG_SOLVABLE && sg_witness_check(solver, first_move, &broken) &&
             sg_witness_meets(solver, s->goal))) {
            return outcome;
        }
        sg_witness_take_back(solver, first_move);
        for (uint32_t i = 0; i < broken.count; i++) {
            include(s, broken.items[i]);
        }
        if (outcome == SG_UNDECIDED && probe_widely(s)) {
            return SG_SOLVABLE;
        }
        if (s->facts.count == count) {
            spread(s, UINT32_MAX);
        } else if (round >= ROUNDS_BEFORE_DOUBLING) {
            spread(s, 2 * count);
        }
        if (s->facts.count == count) {
            break;
        }
    }
    return SG_UNDECIDED;
}

sg_outcome sg_search_find(sg_solver *solver, sg_goal goal) {
    if (goal.condition == SG_TRUE || goal.condition == SG_FALSE) {
        return (goal.condition == SG_TRUE) == goal.wanted ? SG_SOLVABLE : SG_UNSOLVABLE;
    }
    bool probes = !solver->settings.skip[SG_RUNG_MODELS];
    sg_state_reach(solver, SG_RUNG_MODELS);
    if (probes && sg_witness_meets(solver, goal)) {
        return SG_SOLVABLE;
    }
    sg_cursor mark = sg_work_mark(&solver->work);
    search s = {.solver = solver, .goal = goal, .stamp = sg_state_stamp(solver)};
    gather_symbols(&s);
    sg_outcome outcome = probes && sg_probe_nearby(solver, goal, &s.symbols)
                             ? SG_SOLVABLE
                             : solve_with_growing_facts(&s);
    sg_work_release(&solver->work, mark);
    return solver->work.failure == SG_OK ? outcome : SG_UNDECIDED;
}

static sg_outcome find_and_forget(sg_solver *solver, sg_goal goal) {
    uint32_t first_move = solver->moves.count;
    sg_outcome outcome = sg_search_find(solver, goal);
    if (outcome == SG_SOLVABLE && !sg_witness_is_model(solver)) {
        outcome = SG_UNDECIDED;
    }
    sg_witness_take_back(solver, first_move);
    return outcome;
}

/* Giving up is remembered only if `is_final`: on a small share of the budget it says little. */
static sg_outcome ask(sg_solver *solver, sg_expr condition, bool wanted, bool is_final) {
    sg_note *note = sg_state_note(solver, condition);
    sg_expr truth = condition == SG_TRUE || condition == SG_FALSE ? condition : note->known.truth;
    bool remembers = !solver->settings.skip[SG_RUNG_MEMO];
    if (truth == condition || (remembers && truth != SG_NONE)) {
        return (truth == SG_TRUE) == wanted ? SG_SOLVABLE : SG_UNSOLVABLE;
    }
    if (note->outcome_epoch != solver->epoch) {
        note->outcome_epoch = solver->epoch;
        note->asked[false] = note->asked[true] = false;
    }
    if (remembers && note->asked[wanted]) {
        return note->outcome[wanted];
    }
    sg_state_reach(solver, SG_RUNG_INTERVALS);
    sg_outcome outcome = find_and_forget(solver, (sg_goal){sg_rewrite(solver, condition), wanted});
    if (outcome == SG_UNSOLVABLE && remembers) {
        sg_state_learn(solver, condition)->truth = wanted ? SG_FALSE : SG_TRUE;
    }
    note->asked[wanted] = outcome != SG_UNDECIDED || is_final;
    note->outcome[wanted] = outcome;
    return outcome;
}

sg_outcome sg_search_ask(sg_solver *solver, sg_expr condition, bool wanted) {
    return ask(solver, condition, wanted, true);
}

bool sg_search_proves(sg_solver *solver, sg_expr condition) {
    if (sg_state_built(solver, condition, SG_NONE) == SG_NONE) {
        return false;
    }
    uint64_t limit = sg_work_share(&solver->work, SIDE_SHARE);
    bool proved = ask(solver, condition, false, false) == SG_UNSOLVABLE;
    solver->work.limit = limit;
    return proved;
}
