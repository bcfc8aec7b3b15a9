/* Answers a program's questions: by proof if it can, else by the hints, recording what it used. */
#include "env/env.h"

#include "expr/walk.h"

#include <math.h>

static unsigned flags_of(const sg_env *env, sg_expr e) {
    return sg_expr_node(&env->arena, e)->flags;
}

static sg_answer answer_of(bool truth) {
    return truth ? SG_ANSWER_TRUE : SG_ANSWER_FALSE;
}

static bool is_settled(sg_expr condition) {
    return condition == SG_TRUE || condition == SG_FALSE;
}

static sg_status hint_of(void *context, uint32_t index, sg_value *value) {
    const sg_symbol *symbol = &((const sg_env *)context)->symbols.items[index];
    *value = symbol->hint;
    return symbol->has_hint ? SG_OK : SG_NO_VALUE;
}

/* No guard says that the hints fail, so the failure must not pass for the program's own. */
static sg_status evaluate_at_hints(sg_env *env, sg_expr e, sg_value *value) {
    sg_status status = sg_expr_evaluate(&env->arena, e, hint_of, env, value);
    return status == SG_ZERO_DIVISION || status == SG_DOMAIN || status == SG_RANGE ? SG_BAD_HINTS
                                                                                   : status;
}

static sg_status raised_hint_of(void *context, uint32_t index, sg_value *value) {
    SG_TRY(hint_of(context, index, value));
    const sg_symbol *symbol = &((const sg_env *)context)->symbols.items[index];
    if (symbol->dynamic == SG_DIM_OBLIVIOUS_SIZE && value->integer < 2) {
        value->integer = 2;
    }
    return SG_OK;
}

/* Simplifies, unless a replacement would bring in a symbol whose hint is of less use. */
static sg_status simplify(sg_env *env, sg_expr *e) {
    SG_TRY(sg_expr_status(&env->arena, *e));
    sg_expr simpler;
    SG_TRY(sg_solver_simplify(env->solver, *e, &simpler));
    unsigned before = flags_of(env, *e);
    unsigned gained = flags_of(env, simpler) & ~before;
    if ((before & SG_HAS_UNHINTED) || !(gained & (SG_HAS_UNHINTED | SG_HAS_OBLIVIOUS))) {
        *e = simpler;
    }
    return SG_OK;
}

sg_status sg_env_hint(sg_env *env, sg_expr e, sg_value *value) {
    if (flags_of(env, e) & SG_HAS_UNHINTED) {
        SG_TRY(simplify(env, &e));
    }
    if (flags_of(env, e) & SG_HAS_UNHINTED) {
        return SG_NO_VALUE;
    }
    return evaluate_at_hints(env, e, value);
}

/* Leaves `answer` alone if there is no proof either way. */
static sg_status prove(sg_env *env, sg_expr condition, sg_answer *answer) {
    sg_verdict verdict;
    SG_TRY(sg_solver_decide(env->solver, condition, &verdict));
    if (verdict == SG_VERDICT_TRUE || verdict == SG_VERDICT_FALSE) {
        *answer = answer_of(verdict == SG_VERDICT_TRUE);
    }
    return SG_OK;
}

static bool is_decided(sg_answer answer) {
    return answer == SG_ANSWER_TRUE || answer == SG_ANSWER_FALSE;
}

/* What the hints say of a hinted condition. Where they cannot be evaluated a proof still serves. */
static sg_status consult_hints(sg_env *env, sg_expr condition, bool *truth) {
    sg_value value;
    sg_status status = evaluate_at_hints(env, condition, &value);
    if (status == SG_OVERFLOW || status == SG_BAD_HINTS) {
        sg_answer proved = SG_ANSWER_NO_HINT;
        SG_TRY(prove(env, condition, &proved));
        *truth = proved == SG_ANSWER_TRUE;
        return is_decided(proved) ? SG_OK : status;
    }
    *truth = status == SG_OK && value.integer;
    return status;
}

/* Records the claim unless the facts imply it. */
static sg_status rely_on(sg_env *env, sg_expr claim, sg_record_kind kind, bool deferred,
                         bool *consistent) {
    SG_TRY(sg_expr_status(&env->arena, claim));
    SG_TRY(sg_solver_implies(env->solver, claim, consistent));
    return *consistent ? SG_OK : sg_env_record(env, claim, kind, deferred, consistent);
}

static sg_status depends_on_oblivious(sg_env *env, sg_expr condition, bool truth, bool *depends) {
    *depends = false;
    if (flags_of(env, condition) & SG_HAS_OBLIVIOUS) {
        sg_value raised;
        sg_status status = sg_expr_evaluate(&env->arena, condition, raised_hint_of, env, &raised);
        *depends = status != SG_OK || (raised.integer != 0) != truth;
        return status == SG_NO_MEMORY ? status : SG_OK;
    }
    return SG_OK;
}

static sg_status branch(sg_env *env, sg_expr condition, bool deferred, sg_answer *answer) {
    SG_TRY(simplify(env, &condition));
    if (is_settled(condition)) {
        *answer = answer_of(condition == SG_TRUE);
        return SG_OK;
    }
    if (flags_of(env, condition) & SG_HAS_UNHINTED) {
        *answer = SG_ANSWER_NO_HINT;
        return prove(env, condition, answer);
    }
    bool truth;
    bool ambiguous;
    SG_TRY(consult_hints(env, condition, &truth));
    SG_TRY(depends_on_oblivious(env, condition, truth, &ambiguous));
    if (ambiguous) {
        *answer = SG_ANSWER_OBLIVIOUS;
        return prove(env, condition, answer);
    }
    if (env->frozen) {
        *answer = SG_ANSWER_NO_HINT;
        SG_TRY(prove(env, condition, answer));
        return is_decided(*answer) ? SG_OK : SG_FROZEN;
    }
    bool consistent;
    sg_expr claim = truth ? condition : sg_expr_not(&env->arena, condition);
    SG_TRY(rely_on(env, claim, SG_RECORD_BRANCH, deferred, &consistent));
    *answer = answer_of(truth == consistent); /* a contradiction proves the opposite */
    return SG_OK;
}

sg_status sg_env_branch(sg_env *env, sg_expr condition, sg_answer *answer) {
    return branch(env, condition, env->settings.defer_branches, answer);
}

/* A size is an oblivious symbol, or an unbacked one that cannot be negative. */
static sg_status assume_sizes_above_one(sg_env *env, const sg_exprs *symbols) {
    for (uint32_t i = 0; i < symbols->count; i++) {
        const sg_node *symbol = sg_expr_node(&env->arena, symbols->items[i]);
        if (symbol->type != SG_TYPE_INT ||
            !(symbol->flags & (SG_HAS_UNHINTED | SG_HAS_OBLIVIOUS))) {
            continue;
        }
        sg_expr is_size = sg_expr_relation(&env->arena, SG_GE, symbol->self);
        sg_expr is_large =
            sg_expr_relation(&env->arena, SG_GE, sg_expr_affine(&env->arena, 1, symbol->self, -2));
        SG_TRY(sg_expr_status(&env->arena, is_size == SG_NONE ? SG_NONE : is_large));
        bool holds;
        SG_TRY(sg_solver_implies(env->solver, is_size, &holds));
        if (holds) {
            SG_TRY(sg_solver_assume(env->solver, is_large, &holds));
        }
    }
    return SG_OK;
}

static sg_status prove_size_oblivious(sg_env *env, sg_expr condition, sg_exprs *symbols,
                                      sg_answer *answer) {
    SG_TRY(sg_expr_symbols(&env->arena, condition, symbols));
    SG_TRY(simplify(env, &condition));
    SG_TRY(sg_expr_symbols(&env->arena, condition, symbols));
    SG_TRY(sg_solver_push(env->solver));
    sg_status status = assume_sizes_above_one(env, symbols);
    if (status == SG_OK) {
        status = prove(env, condition, answer);
    }
    sg_solver_pop(env->solver);
    return status;
}

sg_status sg_env_branch_size_oblivious(sg_env *env, sg_expr condition, sg_answer *answer) {
    *answer = SG_ANSWER_NO_HINT;
    if (flags_of(env, condition) & (SG_HAS_UNHINTED | SG_HAS_OBLIVIOUS)) {
        sg_exprs symbols = {0};
        sg_status status = prove_size_oblivious(env, condition, &symbols, answer);
        sg_memory_free(env->arena.host, symbols.items);
        SG_TRY(status);
    }
    return is_decided(*answer) ? SG_OK : sg_env_branch(env, condition, answer);
}

/* That `e` is this very value. Equality alone misses a NaN and the sign of a zero. */
static sg_expr is_exactly(sg_arena *arena, sg_expr e, sg_value value) {
    if (value.type == SG_TYPE_FLOAT && isnan(value.real)) {
        return sg_expr_apply(arena, SG_OP_NE, (sg_expr[]){e, e});
    }
    sg_expr equal = sg_expr_apply(arena, SG_OP_EQ, (sg_expr[]){e, sg_expr_constant(arena, value)});
    if (value.type != SG_TYPE_FLOAT || value.real != 0) {
        return equal;
    }
    sg_expr sign = sg_expr_apply(arena, SG_OP_COPYSIGN, (sg_expr[]){SG_ONE, e});
    sg_op side = signbit(value.real) ? SG_OP_LT : SG_OP_GT;
    return sg_expr_and(arena, equal, sg_expr_apply(arena, side, (sg_expr[]){sign, SG_ZERO}));
}

static sg_status prove_constant(sg_env *env, sg_expr e, sg_value *value, sg_answer *answer) {
    sg_range range = {0};
    if (sg_expr_node(&env->arena, e)->type == SG_TYPE_INT) {
        SG_TRY(sg_solver_bounds(env->solver, e, &range));
    }
    if (range.has_low && range.has_high && range.low == range.high) {
        *value = sg_value_int(range.low);
        *answer = SG_ANSWER_TRUE;
    }
    return SG_OK;
}

sg_status sg_env_specialize(sg_env *env, sg_expr e, sg_value *value, sg_answer *answer) {
    SG_TRY(simplify(env, &e));
    *answer = SG_ANSWER_TRUE;
    if (sg_expr_as_value(&env->arena, e, value)) {
        return SG_OK;
    }
    *answer = SG_ANSWER_NO_HINT;
    if (!(flags_of(env, e) & SG_HAS_UNHINTED)) {
        SG_TRY(evaluate_at_hints(env, e, value));
        SG_TRY(branch(env, is_exactly(&env->arena, e, *value), false, answer));
        *answer = *answer == SG_ANSWER_FALSE ? SG_ANSWER_BAD_HINTS : *answer;
    }
    return *answer == SG_ANSWER_TRUE ? SG_OK : prove_constant(env, e, value, answer);
}

static sg_status reject_at_hints(sg_env *env, sg_expr condition, sg_check_mode mode,
                                 sg_answer *answer) {
    *answer = SG_ANSWER_FALSE_AT_HINTS;
    SG_TRY(prove(env, condition, answer));
    if (is_decided(*answer) || !mode.guard_failure) {
        return SG_OK;
    }
    bool consistent;
    SG_TRY(sg_env_record(env, sg_expr_not(&env->arena, condition), mode.kind, false, &consistent));
    *answer = consistent ? SG_ANSWER_FALSE_AT_HINTS : SG_ANSWER_TRUE;
    return SG_OK;
}

sg_status sg_env_check(sg_env *env, sg_expr condition, sg_check_mode mode, sg_answer *answer) {
    if (!is_settled(condition)) {
        SG_TRY(simplify(env, &condition));
    }
    bool holds = condition == SG_TRUE;
    if (is_settled(condition)) {
        *answer = answer_of(holds);
        return SG_OK;
    }
    if (!(flags_of(env, condition) & SG_HAS_UNHINTED)) {
        SG_TRY(consult_hints(env, condition, &holds));
        if (!holds) {
            return reject_at_hints(env, condition, mode, answer);
        }
        bool deferred = env->settings.prefer_deferred_asserts && !mode.never_defer_hinted;
        SG_TRY(rely_on(env, condition, mode.kind, deferred, &holds));
    } else if (env->frozen || mode.kind == SG_RECORD_REQUIREMENT) {
        SG_TRY(rely_on(env, condition, mode.kind, true, &holds));
    } else {
        /* What users state is seldom implied, and lowering drops it if it is. */
        SG_TRY(sg_env_record(env, condition, mode.kind, true, &holds));
    }
    *answer = answer_of(holds);
    return SG_OK;
}
