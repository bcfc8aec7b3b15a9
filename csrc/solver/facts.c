/* A fact is stored as rewritten under the facts before it, and is never changed or dropped after.
 * So the stored facts always say all that was assumed, whatever knowledge is drawn from them. */
#include "solver/facts.h"

#include "solver/interval.h"
#include "solver/quotient.h"
#include "solver/search.h"

/* Restating only helps rewriting, so it need not be thorough. */
enum { MOST_FACTS_RESTATED = 32 };

typedef struct {
    sg_solver *solver;
    sg_list settled; /* symbols that just gained a replacement or were left one value */
    bool in_doubt;   /* the witness may break the facts now being added */
} intake;

static void store(intake *in, sg_expr condition) {
    sg_solver *solver = in->solver;
    sg_work *work = &solver->work;
    sg_list symbols = {0};
    sg_state_gather(solver, condition, sg_state_stamp(solver), &symbols);
    uint32_t position = solver->facts.count;
    if (!sg_work_check(work, SG_RESERVE(work->host, &solver->uses, symbols.count)) ||
        !sg_work_check(work, SG_RESERVE(work->host, &solver->facts, 1))) {
        return;
    }
    solver->facts.items[solver->facts.count++] = (sg_fact){.condition = condition};
    for (uint32_t i = 0; i < symbols.count; i++) {
        uint32_t *last_use = &solver->symbols.items[symbols.items[i]].last_use;
        solver->uses.items[solver->uses.count++] = (sg_use){symbols.items[i], position, *last_use};
        *last_use = solver->uses.count;
    }
    if (in->in_doubt) {
        sg_work_check(work, SG_PUSH(work->host, &solver->doubts, position));
    }
}

static bool narrow_by(intake *in, const sg_node *relation) {
    sg_expr p = relation->args[0];
    sg_span span = relation->kind == SG_GE   ? sg_span_at_least(0)
                   : relation->kind == SG_EQ ? sg_span_point(0)
                                             : sg_span_without(sg_interval_of(in->solver, p), 0);
    return sg_interval_narrow(in->solver, p, span, &in->settled);
}

static bool bounds_one_symbol(const sg_solver *solver, const sg_node *node) {
    if (node->kind != SG_GE && node->kind != SG_EQ) {
        return false;
    }
    sg_poly poly = sg_expr_poly(solver->arena, node->args[0]);
    return poly.count == 1 && sg_state_node(solver, poly.monomials[0])->kind == SG_SYMBOL &&
           sg_int_abs(poly.constant) != SG_INFINITY;
}

/* Stores the conjuncts of a rewritten condition. A bound on a symbol goes into its range instead.
 */
static bool add(intake *in, sg_expr condition) {
    sg_solver *solver = in->solver;
    const sg_node *node = sg_state_node(solver, condition);
    if (node->kind == SG_BOOL) {
        return condition == SG_TRUE;
    }
    if (node->kind == SG_AND) {
        bool consistent = true;
        for (uint32_t i = 0; consistent && i < node->count; i++) {
            consistent = add(in, node->args[i]);
        }
        return consistent;
    }
    if (bounds_one_symbol(solver, node) && !in->in_doubt &&
        !solver->settings.skip[SG_RUNG_INTERVALS]) {
        bool consistent = narrow_by(in, node);
        solver->epoch++;
        return consistent;
    }
    store(in, condition);
    return true;
}

static bool add_consequence(intake *in, sg_expr condition) {
    return add(in, sg_rewrite(in->solver, sg_state_built(in->solver, condition, SG_TRUE)));
}

static int unhintedness(unsigned flags) {
    return flags & SG_HAS_UNHINTED ? 2 : flags & SG_HAS_OBLIVIOUS ? 1 : 0;
}

/* The term of the equation `poly` to solve for, or its count if there is none. `nested` has walked
 * every term that is no lone symbol. */
static uint32_t choose_replaced(sg_solver *solver, const sg_poly *poly, int rank, uint32_t nested) {
    uint32_t positive = 0;
    for (uint32_t i = 0; i < poly->count; i++) {
        positive += poly->coefficients[i] > 0;
    }
    uint32_t best = poly->count;
    bool best_is_sum = false;
    for (uint32_t i = 0; i < poly->count; i++) {
        const sg_node *node = sg_state_node(solver, poly->monomials[i]);
        bool is_sum = (poly->coefficients[i] > 0 ? positive : poly->count - positive) == 1;
        if (node->kind == SG_SYMBOL && sg_int_abs(poly->coefficients[i]) == 1 &&
            unhintedness(node->flags) == rank && is_sum >= best_is_sum &&
            sg_state_note(solver, node->self)->walk != nested) {
            best = i;
            best_is_sum = is_sum;
        }
    }
    return best;
}

/* The symbol that the equation p == 0 can define, with its coefficient. */
static sg_expr definable_symbol(sg_solver *solver, sg_expr p, sg_int *coefficient) {
    sg_poly poly = sg_expr_poly(solver->arena, p);
    unsigned flags = sg_state_node(solver, p)->flags;
    uint32_t nested = sg_state_stamp(solver);
    sg_list symbols = {0};
    for (uint32_t i = 0; i < poly.count; i++) {
        const sg_node *node = sg_state_node(solver, poly.monomials[i]);
        if (node->kind == SG_SYMBOL) {
            sg_list_push(&solver->work, &symbols, node->symbol);
        } else {
            sg_state_gather(solver, node->self, nested, &symbols);
        }
    }
    /* Definitions in terms of unreplaced symbols can never form a cycle. */
    bool is_current = !(flags & SG_HAS_OPAQUE) && solver->work.failure == SG_OK;
    for (uint32_t i = 0; is_current && i < symbols.count; i++) {
        is_current = !sg_witness_is_replaced(solver, symbols.items[i]);
    }
    uint32_t term =
        is_current ? choose_replaced(solver, &poly, unhintedness(flags), nested) : poly.count;
    *coefficient = term < poly.count ? poly.coefficients[term] : 0;
    return term < poly.count ? poly.monomials[term] : SG_NONE;
}

/* Replaces a symbol by what the fact at `position` equates it to, which takes over its range. */
static bool define(intake *in, uint32_t position, sg_expr p) {
    sg_solver *solver = in->solver;
    sg_arena *arena = solver->arena;
    sg_int coefficient;
    sg_expr symbol = definable_symbol(solver, p, &coefficient);
    if (symbol == SG_NONE) {
        return true;
    }
    sg_expr value = sg_expr_add(arena, symbol, sg_expr_affine(arena, -coefficient, p, 0));
    if (sg_state_built(solver, value, SG_NONE) == SG_NONE) {
        return true;
    }
    sg_span range = sg_interval_of(solver, symbol);
    sg_state_learn(solver, symbol)->replacement = value;
    solver->facts.items[position].defines = symbol;
    sg_list_push(&solver->work, &in->settled, sg_state_node(solver, symbol)->symbol);
    return sg_interval_narrow(solver, value, range, &in->settled);
}

/* Notes the quotients in the equation p == 0 whose remainder it fixes. */
static void note_multiples(sg_solver *solver, sg_expr p) {
    sg_poly poly = sg_expr_poly(solver->arena, p);
    const sg_node *quotient = NULL; /* only the latest can have the others in its operands */
    for (uint32_t i = 0; i < poly.count; i++) {
        uint32_t count;
        const sg_expr *atoms = sg_expr_factors(solver->arena, poly.monomials[i], &count);
        for (uint32_t j = 0; j < count; j++) {
            const sg_node *atom = sg_state_node(solver, atoms[j]);
            if (atom->kind == SG_FLOORDIV && (quotient == NULL || atom->self > quotient->self)) {
                quotient = atom;
            }
        }
    }
    sg_span remainder =
        sg_interval_of(solver, quotient == NULL ? SG_ONE : sg_quotient_remainder(solver, quotient));
    if (quotient != NULL && sg_span_is_point(remainder)) {
        sg_expr multiple = sg_expr_affine(solver->arena, 1, quotient->args[0], -remainder.low);
        sg_state_learn(solver, quotient->self)->multiple =
            sg_state_built(solver, multiple, SG_NONE);
        solver->has_multiples = true;
    }
}

static void note_truth(sg_solver *solver, sg_expr condition) {
    sg_kind kind = sg_state_node(solver, condition)->kind;
    sg_state_learn(solver, condition)->truth = SG_TRUE;
    if (kind != SG_GE && kind != SG_EQ) { /* for those an interval rules out the negation */
        sg_expr negation = sg_state_built(solver, sg_expr_not(solver->arena, condition), SG_NONE);
        if (negation != SG_NONE) {
            sg_state_learn(solver, negation)->truth = SG_FALSE;
        }
    }
}

static bool absorb(intake *in, uint32_t position) {
    sg_solver *solver = in->solver;
    const sg_node *node = sg_state_node(solver, solver->facts.items[position].condition);
    bool is_relation = node->kind == SG_GE || node->kind == SG_EQ || node->kind == SG_NE;
    note_truth(solver, node->self);
    bool consistent = !is_relation || narrow_by(in, node);
    solver->epoch++;
    if (consistent && node->kind == SG_EQ) {
        note_multiples(solver, node->args[0]);
        consistent = define(in, position, node->args[0]);
        solver->epoch++;
    }
    return consistent;
}

/* Knowledge is kept by handle, so facts about a symbol that is gone are stated again without it. */
static bool restate(intake *in, uint32_t symbol) {
    sg_solver *solver = in->solver;
    uint32_t at = solver->symbols.items[symbol].last_use;
    for (int count = 0; at != 0 && count < MOST_FACTS_RESTATED && sg_work_spend(&solver->work, 1);
         count++) {
        sg_use use = solver->uses.items[at - 1];
        sg_fact *fact = &solver->facts.items[use.fact];
        at = use.earlier;
        if (fact->defines != SG_NONE || sg_state_note(solver, fact->condition)->known.is_restated) {
            continue;
        }
        sg_expr condition = fact->condition;
        sg_expr restated = sg_rewrite_arguments(solver, condition, sg_rewrite);
        sg_state_learn(solver, condition)->is_restated = restated != condition;
        if (restated != condition && !add_consequence(in, restated)) {
            return false;
        }
    }
    return true;
}

static bool draw_knowledge(intake *in, uint32_t first_fact) {
    sg_solver *solver = in->solver;
    bool consistent = true;
    for (uint32_t fact = first_fact, settled = 0; consistent && solver->work.failure == SG_OK;) {
        if (fact < solver->facts.count) {
            consistent = absorb(in, fact++);
        } else if (settled < in->settled.count) {
            consistent = restate(in, in->settled.items[settled++]);
        } else {
            break;
        }
    }
    return consistent;
}

static bool take_in(sg_solver *solver, sg_expr condition) {
    sg_expr rewritten = sg_rewrite(solver, condition);
    if (rewritten == SG_TRUE) {
        return true;
    }
    sg_outcome outcome = sg_search_find(solver, (sg_goal){rewritten, true});
    if (outcome != SG_SOLVABLE) {
        sg_witness_take_back(solver, 0);
    }
    if (outcome == SG_UNSOLVABLE) {
        return false;
    }
    sg_witness_keep(solver);
    uint32_t first_fact = solver->facts.count;
    intake in = {.solver = solver, .in_doubt = outcome == SG_UNDECIDED};
    bool consistent = add(&in, rewritten);
    in.in_doubt = false; /* consequences hold wherever their premises do */
    solver->epoch++;
    return consistent &&
           (solver->settings.skip[SG_RUNG_INTERVALS] || draw_knowledge(&in, first_fact));
}

bool sg_facts_assume(sg_solver *solver, sg_expr condition) {
    sg_work *work = &solver->work;
    sg_checkpoint checkpoint = sg_state_checkpoint(solver);
    bool was_known =
        condition == SG_TRUE || sg_state_note(solver, condition)->known.truth == SG_TRUE;
    bool consistent = was_known || take_in(solver, condition);
    if (consistent && !was_known) {
        sg_state_learn(solver, condition)->truth = SG_TRUE;
        sg_work_check(work, SG_PUSH(work->host, &solver->stated, condition));
    }
    if (!consistent || work->failure != SG_OK) {
        sg_state_roll_back(solver, checkpoint);
        return false;
    }
    return true;
}
