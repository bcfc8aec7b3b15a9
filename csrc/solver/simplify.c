/* Simplification for people: rewriting, and then proofs for what intervals could not settle. The
 * witness says what to try, and refutes most attempts before any search. */
#include "solver/quotient.h"
#include "solver/search.h"

enum { MAX_ARGS_TO_PROVE = 8 };

static sg_expr simplify(sg_solver *solver, sg_expr e);

/* The one value of the integer `e`, or SG_NONE. */
static sg_expr sole_value(sg_solver *solver, sg_expr e) {
    sg_int value;
    if (e == SG_NONE || !sg_witness_evaluate(solver, e, &value)) {
        return SG_NONE;
    }
    sg_expr constant = sg_expr_int(solver->arena, value);
    bool is_sole = sg_search_proves(solver, sg_expr_compare(solver->arena, SG_OP_EQ, e, constant));
    return is_sole ? constant : SG_NONE;
}

static sg_expr proved_multiple(sg_solver *solver, sg_expr quotient) {
    const sg_node *node = sg_state_node(solver, quotient);
    sg_expr remainder = sole_value(solver, sg_quotient_remainder(solver, node));
    if (remainder == SG_NONE) {
        return SG_NONE;
    }
    return sg_state_built(solver, sg_expr_sub(solver->arena, node->args[0], remainder), SG_NONE);
}

static bool never_exceeds_others(sg_solver *solver, const sg_expr *args, uint32_t count,
                                 uint32_t index) {
    sg_expr others[MAX_ARGS_TO_PROVE];
    for (uint32_t i = 0; i + 1 < count; i++) {
        others[i] = args[i + (i >= index)];
    }
    sg_expr rival = count == 2 ? others[0] : sg_expr_max(solver->arena, others, count - 1);
    return sg_search_proves(solver, sg_expr_compare(solver->arena, SG_OP_GE, rival, args[index]));
}

/* (n + 7)//8 is n//8 where 8 divides n. Only a fact about remainders makes that worth asking. */
static sg_expr without_offset(sg_solver *solver, const sg_node *node) {
    sg_arena *arena = solver->arena;
    sg_int offset = sg_expr_poly(arena, node->args[0]).constant;
    if (offset == 0 || !solver->has_multiples) {
        return node->self;
    }
    sg_expr plain =
        sg_expr_floordiv(arena, sg_expr_affine(arena, 1, node->args[0], -offset), node->args[1]);
    bool is_same = sg_search_proves(solver, sg_expr_compare(arena, SG_OP_EQ, plain, node->self));
    return is_same ? plain : node->self;
}

/* One step on a node whose arguments are simplified already. */
SG_OUT_OF_LINE static sg_expr apply_proofs(sg_solver *solver, const sg_node *node) {
    if (node->kind == SG_POLY || node->kind == SG_PRODUCT) {
        return sg_quotient_cancel(solver, node, proved_multiple);
    }
    if (node->kind == SG_MAX && node->count <= MAX_ARGS_TO_PROVE) {
        return sg_rewrite_max(solver, node, never_exceeds_others);
    }
    if (node->kind != SG_FLOORDIV) {
        return node->self;
    }
    sg_expr value = sole_value(solver, node->self);
    return value != SG_NONE ? value : without_offset(solver, node);
}

/* A condition inside a larger expression is decided too. */
static sg_expr simplify_argument(sg_solver *solver, sg_expr e) {
    e = simplify(solver, e);
    const sg_node *node = sg_state_node(solver, e);
    if (node->type != SG_TYPE_BOOL || node->kind == SG_BOOL || !sg_work_spend(&solver->work, 1)) {
        return e;
    }
    if (sg_search_proves(solver, e)) {
        return SG_TRUE;
    }
    return sg_search_proves(solver, sg_expr_not(solver->arena, e)) ? SG_FALSE : e;
}

static sg_expr simplify(sg_solver *solver, sg_expr e) {
    e = sg_rewrite(solver, e);
    const sg_node *node = sg_state_node(solver, e);
    if (node->count == 0 || solver->work.failure != SG_OK) {
        return e;
    }
    sg_note *note = sg_state_note(solver, e);
    if (note->simplified_epoch == solver->epoch) {
        return note->simplified;
    }
    if (solver->rewriting_depth >= SG_MAX_DEPTH) {
        return e;
    }
    note->simplified = e;
    note->simplified_epoch = solver->epoch;
    solver->rewriting_depth++;
    sg_expr result = sg_rewrite_arguments(solver, e, simplify_argument);
    if (result == e && sg_work_spend(&solver->work, 1)) {
        result = apply_proofs(solver, node);
    }
    if (result != e) {
        result = simplify(solver, result);
    }
    solver->rewriting_depth--;
    note->simplified = result;
    return result;
}

sg_status sg_solver_simplify(sg_solver *solver, sg_expr expr, sg_expr *simplified) {
    SG_TRY(sg_expr_status(solver->arena, expr));
    SG_TRY(sg_state_begin(solver));
    *simplified = simplify(solver, expr);
    return sg_state_end(solver);
}
