/* The solver: what follows from a set of facts about integer symbols.
 *
 * A solver holds ranges, hints and facts over the expressions of one arena; several may share an
 * arena. A "model" gives every symbol a value under which all ranges and facts hold. Nothing is
 * claimed about a point where an expression divides by zero, and a division does not imply that its
 * divisor is nonzero: whoever divides assumes that as a fact of its own.
 *
 * Every answer is sound. Work is counted against a budget per call, and past it the answer is the
 * weakest one (unknown, unbounded, unchanged), never an error. A call fails only with SG_NO_MEMORY
 * or SG_INTERRUPTED, and then leaves the facts as they were.
 */
#ifndef SG_SOLVER_H
#define SG_SOLVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "expr/expr.h"

typedef struct sg_solver sg_solver;

/* Inclusive; an end without its flag is unbounded. */
typedef struct {
    sg_int low, high;
    bool has_low, has_high;
} sg_range;

typedef enum {
    SG_VERDICT_UNKNOWN,
    SG_VERDICT_TRUE,      /* holds in every model */
    SG_VERDICT_FALSE,     /* holds in none */
    SG_VERDICT_CONTINGENT /* a model of each kind was found and rechecked */
} sg_verdict;

/* A model: one value per symbol, indexed by the symbol's number in the arena. `values` is NULL if
 * none was found. It belongs to the solver and lasts until the next call on it. */
typedef struct {
    const sg_int *values;
    size_t count;
} sg_model;

/* One small allocation; NULL if it fails. The arena must outlive the solver. */
sg_solver *sg_solver_new(sg_arena *arena);
void sg_solver_free(sg_solver *solver);

/* Facts */

/* Gives `symbol` its range, and its hint unless that is NULL, before any fact or question mentions
 * it. An undeclared symbol is unbounded. A hint is only a first guess at a model. Declarations
 * outlive sg_solver_pop. */
sg_status sg_solver_declare(sg_solver *solver, sg_expr symbol, sg_range range, const sg_int *hint);

/* A first guess at the value of a float symbol. */
sg_status sg_solver_hint_float(sg_solver *solver, sg_expr symbol, double hint);

/* Adds a fact. If it provably contradicts the others, `*consistent` is false and nothing changes.
 */
sg_status sg_solver_assume(sg_solver *solver, sg_expr fact, bool *consistent);

/* sg_solver_pop forgets the facts assumed since the matching push; false if there was no push. */
sg_status sg_solver_push(sg_solver *solver);
bool sg_solver_pop(sg_solver *solver);

/* Questions. Repeating one under the same facts is a table lookup. */

sg_status sg_solver_decide(sg_solver *solver, sg_expr cond, sg_verdict *verdict);

/* As sg_solver_decide, with small models, rechecked by the evaluator, in which `cond` holds and
 * fails. Costs time in proportion to the number of symbols. */
sg_status sg_solver_prove(sg_solver *solver, sg_expr cond, sg_verdict *verdict, sg_model *example,
                          sg_model *counterexample);

/* Whether `cond` provably holds in every model. Cheaper than deciding: it looks for no example. */
sg_status sg_solver_implies(sg_solver *solver, sg_expr cond, bool *implied);

/* A range that holds the integer `expr`, by interval arithmetic alone. */
sg_status sg_solver_interval(sg_solver *solver, sg_expr expr, sg_range *range);

/* The least and greatest value of the integer `expr`, or the tightest range the budget can show. */
sg_status sg_solver_bounds(sg_solver *solver, sg_expr expr, sg_range *range);

/* An expression equal to `expr` in every model: clamps that never bind go, exact divisions cancel,
 * and a symbol that the facts equate to an expression of others is replaced. So never use the
 * result to enforce those same facts. A condition that comes back open may still be decidable. */
sg_status sg_solver_simplify(sg_solver *solver, sg_expr expr, sg_expr *simplified);

/* What the facts equate `symbol` to, in symbols that are not replaced themselves; `symbol` if
 * nothing. A symbol with a hint is never replaced by ones without. Otherwise an equality defines
 * the symbol that is a sum of the others, and failing that the one created last. */
sg_status sg_solver_replacement(sg_solver *solver, sg_expr symbol, sg_expr *replacement);

/* The model of `cond` that is lexicographically least in the symbols `order`; a symbol with no
 * lower bound is taken as near zero as it can be. `*found` is TRUE with a model, FALSE if there is
 * none, and otherwise UNKNOWN. Should the budget run out after a first model, that is the least
 * found. */
sg_status sg_solver_smallest(sg_solver *solver, sg_expr cond, const sg_expr *order, size_t count,
                             sg_verdict *found, sg_model *model);

/* Settings and counters */

typedef enum {
    SG_RUNG_MEMO,      /* constants and earlier answers */
    SG_RUNG_INTERVALS, /* rewriting under the facts, intervals and congruences */
    SG_RUNG_MODELS,    /* the hints, saved models and points near them */
    SG_RUNG_LINEAR,    /* exact linear integer solving */
    SG_RUNG_PRODUCTS,  /* lemmas about products, and branching on factors */
    SG_RUNG_COUNT
} sg_rung;

typedef struct {
    uint64_t budget;           /* units of work per call */
    bool skip[SG_RUNG_LINEAR]; /* fast rungs switched off; this changes no decided answer */
} sg_solver_settings;

typedef struct {
    uint64_t answered[SG_RUNG_COUNT]; /* questions, by the highest rung each needed */
    uint64_t unknown;
    uint64_t work;
} sg_solver_counters;

/* Both live as long as the solver; the settings may be written between calls. */
sg_solver_settings *sg_solver_settings_of(sg_solver *solver);
const sg_solver_counters *sg_solver_counters_of(const sg_solver *solver);

#endif
