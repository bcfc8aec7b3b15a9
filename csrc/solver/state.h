/* What a solver remembers. Private to the solver.
 *
 * Knowledge is what the facts have shown about an expression. It only grows, and every change goes
 * on the trail so that a pop can take it back. Everything else in a note is a cache that holds for
 * one epoch, and any change to the facts starts a new one. */
#ifndef SG_SOLVER_STATE_H
#define SG_SOLVER_STATE_H

#include "solver/engine/cases.h"
#include "solver/solver.h"

typedef struct {
    sg_span span;        /* of an integer */
    sg_expr replacement; /* of a symbol */
    sg_expr multiple;    /* of a // b where a % b is fixed: what b*(a//b) equals */
    sg_expr truth;       /* of a condition: SG_TRUE, SG_FALSE or SG_NONE */
    bool is_restated;    /* of a fact: a later one says the same after replacements */
} sg_knowledge;

typedef struct {
    sg_knowledge known;
    sg_span span;
    sg_expr rewritten, simplified;
    uint32_t span_epoch, rewritten_epoch, simplified_epoch, outcome_epoch;
    /* By truth value: whether a model gives the condition that value, once that was asked. */
    uint8_t asked[2], outcome[2];
    bool in_bounded_sum; /* a monomial of some sum that has a known span */
    uint32_t variable;   /* its number in the innermost basis that has it */
    uint32_t walk;       /* the last walk that came by */
    const sg_formula *formula;
} sg_note;

typedef struct {
    sg_int value; /* in the witness; for a float, the steps from `real` */
    double real;
    sg_note *note;
    uint32_t last_use; /* one more than its position in `uses`, or 0 */
    bool is_float;
} sg_symbol_state;

/* A conjunct of what was assumed, rewritten under the facts before it, or a consequence. */
typedef struct {
    sg_expr condition;
    sg_expr defines;                  /* the symbol that it gave a replacement */
    uint32_t checked_in, included_in; /* the last trial and the last search */
} sg_fact;

/* A symbol, by index, occurs in a fact. The uses of one symbol are chained, latest first. */
typedef struct {
    uint32_t symbol, fact, earlier;
} sg_use;

typedef struct {
    sg_note *note;
    sg_knowledge before;
} sg_trail_entry;

typedef struct {
    uint32_t trail, facts, uses, stated;
} sg_checkpoint;

typedef struct {
    sg_int before;
    uint32_t symbol;
} sg_move;

/* The models of the last proof, by truth value. */
typedef struct {
    sg_expr condition;
    uint32_t epoch, symbol_count;
    sg_verdict verdict;
    bool found[2];
    SG_VECTOR(sg_int) values[2];
} sg_examples;

struct sg_solver {
    sg_arena *arena;
    sg_work work;
    sg_solver_settings settings;
    sg_solver_counters counters;
    uint32_t epoch, stamp;
    uint32_t rewriting_depth;
    bool has_multiples; /* some quotient has ever had one */
    sg_rung rung;       /* the highest that the current question has needed */

    sg_pool note_pool;
    SG_VECTOR(sg_note *) notes; /* by handle */
    sg_note spare_note;         /* stands in when memory runs out */
    SG_VECTOR(sg_trail_entry) trail;
    SG_VECTOR(sg_checkpoint) scopes;

    SG_VECTOR(sg_symbol_state) symbols;
    SG_VECTOR(sg_fact) facts;
    SG_VECTOR(sg_use) uses;
    sg_exprs stated; /* the facts as they were given */

    SG_VECTOR(uint32_t) doubts; /* the facts that the witness may break, in rising order */
    SG_VECTOR(sg_move) moves;   /* the trial: changes to the witness that can be taken back */
    sg_examples examples;
};

static inline const sg_node *sg_state_node(const sg_solver *solver, sg_expr e) {
    return sg_expr_node(solver->arena, e);
}

sg_note *sg_state_add_note(sg_solver *solver, sg_expr e);

/* Never NULL, and it never moves. */
static inline sg_note *sg_state_note(sg_solver *solver, sg_expr e) {
    sg_note *note = e < solver->notes.count ? solver->notes.items[e] : NULL;
    return note != NULL ? note : sg_state_add_note(solver, e);
}

/* The knowledge of `e`, put on the trail so that it may be changed. */
sg_knowledge *sg_state_learn(sg_solver *solver, sg_expr e);

/* A number that no walk, trial or search has had. */
static inline uint32_t sg_state_stamp(sg_solver *solver) {
    return ++solver->stamp;
}

static inline void sg_state_reach(sg_solver *solver, sg_rung rung) {
    solver->rung = rung > solver->rung ? rung : solver->rung;
}

/* `built`, or `fallback` where a constructor met a limit: that is no error, just no progress. */
sg_expr sg_state_built(sg_solver *solver, sg_expr built, sg_expr fallback);

/* Appends the indices of the symbols in `e` that the walk with this stamp has not met. */
void sg_state_gather(sg_solver *solver, sg_expr e, uint32_t walk, sg_list *symbols);

sg_checkpoint sg_state_checkpoint(const sg_solver *solver);
void sg_state_roll_back(sg_solver *solver, sg_checkpoint checkpoint);

/* These bracket each public call that does any work. */
sg_status sg_state_begin(sg_solver *solver);
sg_status sg_state_end(sg_solver *solver);

#endif
