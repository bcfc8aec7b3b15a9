/* The shape environment: symbols, their hints, and what was assumed about them.
 *
 * The solver's facts are the symbols' ranges, the records in order, and whatever came through
 * sg_solver_assume directly. A record is simplified only by what was known before it, so the ranges
 * and the records together, as they stand, enforce every fact; replacements are the solver's
 * (sg_solver_replacement) and need not be applied. A guard mentions only hinted symbols. It may
 * rely on an earlier runtime assert, so a guard that cannot be evaluated counts as false.
 *
 * A call that fails leaves the symbols, records and facts as they were. */
#ifndef SG_ENV_ENV_H
#define SG_ENV_ENV_H

#include "expr/expr.h"
#include "solver/solver.h"

/* The values of shapeguard.DimDynamic. */
typedef enum {
    SG_DIM_DYNAMIC,
    SG_DIM_DUCK,
    SG_DIM_STATIC,
    SG_DIM_UNBACKED,
    SG_DIM_OBLIVIOUS_SIZE,
} sg_dynamic;

typedef struct {
    sg_expr expr;
    sg_type type;
    sg_dynamic dynamic;
    const char *name; /* UTF-8; borrowed from the host */
    bool has_hint;
    sg_value hint;
    sg_range range; /* as created, with the 2 of 0/1 specialisation; no record repeats it */
} sg_symbol;

typedef enum { SG_RECORD_BRANCH, SG_RECORD_CHECK, SG_RECORD_REQUIREMENT } sg_record_kind;

/* A guard or a runtime assert. */
typedef struct {
    sg_expr condition;
    sg_record_kind kind;
    bool deferred;         /* a runtime assert */
    uint32_t symbol_count; /* how many symbols there were when it was made */
    /* The host's note of where it came from, zero at first. */
    void *place, *message;
    int position;
} sg_record;

typedef struct {
    bool duck_shape;
    bool specialize_zero_one;
    bool prefer_deferred_asserts;
    bool defer_branches;
} sg_env_settings;

/* Must not move once initialised. */
typedef struct {
    sg_arena arena;
    sg_solver *solver;
    sg_env_settings settings;
    bool frozen;
    SG_VECTOR(sg_symbol) symbols; /* by index, as in the arena */
    SG_VECTOR(sg_record) records; /* in order of creation */
    SG_VECTOR(uint32_t) scopes;   /* the number of records at each push */
} sg_env;

/* Free the environment whether or not this succeeds. */
sg_status sg_env_init(sg_env *env, const sg_host *host, sg_env_settings settings);
void sg_env_free(sg_env *env);

/* Adds the symbol as described; its `expr` is filled in. */
sg_status sg_env_add_symbol(sg_env *env, sg_symbol *symbol);

/* The value at the hints, if need be after replacements; SG_NO_VALUE if there is none. */
sg_status sg_env_hint(sg_env *env, sg_expr e, sg_value *value);

/* Appends the text of `e` in the symbols' own names. */
sg_status sg_env_print(sg_env *env, sg_expr e, sg_text *text);

/* Assumes and records the condition as it is, unless it contradicts the facts. */
sg_status sg_env_record(sg_env *env, sg_expr condition, sg_record_kind kind, bool deferred,
                        bool *consistent);

sg_status sg_env_push(sg_env *env);
/* Forgets the facts and records since the matching push; false if there was none. The dropped
 * records stay readable past `records.count` until the next one is made. */
bool sg_env_pop(sg_env *env);

/* Deciding. */

typedef enum {
    SG_ANSWER_FALSE,
    SG_ANSWER_TRUE,
    SG_ANSWER_NO_HINT,        /* it depends on data */
    SG_ANSWER_OBLIVIOUS,      /* it differs once oblivious sizes are raised to 2 */
    SG_ANSWER_FALSE_AT_HINTS, /* of sg_env_check only */
    SG_ANSWER_BAD_HINTS,      /* the hints contradict the runtime asserts */
} sg_answer;

/* By proof, else by the hints, recording what they say. */
sg_status sg_env_branch(sg_env *env, sg_expr condition, sg_answer *answer);
/* Likewise, but a proof may take unbacked and oblivious sizes to be at least 2. */
sg_status sg_env_branch_size_oblivious(sg_env *env, sg_expr condition, sg_answer *answer);
/* The value of an int or a float by proof, else by the hints with a guard. SG_ANSWER_TRUE if so. */
sg_status sg_env_specialize(sg_env *env, sg_expr e, sg_value *value, sg_answer *answer);

typedef struct {
    sg_record_kind kind;
    bool never_defer_hinted; /* whatever the settings prefer */
    bool guard_failure;      /* if false at the hints, guard the negation */
} sg_check_mode;

/* Assumes and records the condition. Gives TRUE, FALSE (provably) or FALSE_AT_HINTS. */
sg_status sg_env_check(sg_env *env, sg_expr condition, sg_check_mode mode, sg_answer *answer);

/* sg_expr_apply, after requiring what `op` needs in order to succeed, such as a nonzero divisor.
 * Where that is false it gives SG_ZERO_DIVISION or SG_DOMAIN, and keeps the guard that says so. */
sg_status sg_env_apply(sg_env *env, sg_op op, const sg_expr *operands, sg_expr *result);

#endif
