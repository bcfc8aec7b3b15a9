#include "solver/rewrite.h"

#include <string.h>

#include "solver/interval.h"
#include "solver/opaque.h"
#include "solver/quotient.h"
#include "solver/relation.h"

/* Replacements and repeated rules nest beyond the depth of the expression itself. */
enum { MAX_REWRITING_DEPTH = SG_MAX_DEPTH + 50, MAX_ARGS_TO_COMPARE = 6 };

sg_expr sg_rewrite_arguments(sg_solver *solver, sg_expr e, sg_rewriter rewriter) {
    const sg_node *node = sg_state_node(solver, e);
    sg_cursor mark = sg_work_mark(&solver->work);
    sg_expr *args = NULL;
    for (uint32_t i = 0; i < node->count; i++) {
        sg_expr arg = rewriter(solver, node->args[i]);
        if (args == NULL && arg != node->args[i]) {
            args = sg_work_take(&solver->work, node->count, sizeof *args);
            if (args == NULL) {
                return e;
            }
            memcpy(args, node->args, node->count * sizeof *args);
        }
        if (args != NULL) {
            args[i] = arg;
        }
    }
    if (args != NULL) {
        sg_work_spend(&solver->work, 8 + 4 * (uint64_t)node->count);
        e = sg_state_built(solver, sg_expr_rebuild(solver->arena, e, args), e);
    }
    sg_work_release(&solver->work, mark);
    return e;
}

sg_expr sg_rewrite_max(sg_solver *solver, const sg_node *node, sg_needless_test is_needless) {
    sg_expr *args = sg_work_take(&solver->work, node->count, sizeof *args);
    if (args == NULL) {
        return node->self;
    }
    memcpy(args, node->args, node->count * sizeof *args);
    uint32_t count = node->count;
    for (uint32_t i = count; i-- > 0 && count > 1;) {
        if (is_needless(solver, args, count, i)) {
            args[i] = args[--count];
        }
    }
    if (count == node->count) {
        return node->self;
    }
    return sg_state_built(solver, sg_expr_max(solver->arena, args, count), node->self);
}

/* In a long list only the first few are rivals, which keeps the cost linear. */
static bool is_dominated(sg_solver *solver, const sg_expr *args, uint32_t count, uint32_t index) {
    sg_int high = sg_interval_of(solver, args[index]).high;
    for (uint32_t i = 0; i < count && i < MAX_ARGS_TO_COMPARE; i++) {
        if (i == index) {
            continue;
        }
        if (high != SG_INFINITY && sg_interval_of(solver, args[i]).low >= high) {
            return true;
        }
        bool may_relate = count <= MAX_ARGS_TO_COMPARE &&
                          sg_expr_poly(solver->arena, args[i]).count > 0 &&
                          sg_expr_poly(solver->arena, args[index]).count > 0;
        if (may_relate &&
            sg_interval_of(solver, sg_expr_sub(solver->arena, args[i], args[index])).low >= 0) {
            return true;
        }
    }
    return false;
}

static sg_expr known_multiple(sg_solver *solver, sg_expr quotient) {
    return sg_state_note(solver, quotient)->known.multiple;
}

/* One step on a node whose arguments are rewritten already. */
SG_OUT_OF_LINE static sg_expr apply_rules(sg_solver *solver, const sg_node *node) {
    if (node->type == SG_TYPE_INT) {
        sg_span span = sg_interval_of(solver, node->self);
        if (sg_span_is_point(span)) {
            return sg_state_built(solver, sg_expr_int(solver->arena, span.low), node->self);
        }
    }
    switch (node->kind) {
    case SG_POLY:
    case SG_PRODUCT:
        return solver->has_multiples ? sg_quotient_cancel(solver, node, known_multiple)
                                     : node->self;
    case SG_FLOORDIV:
        return sg_quotient_rewrite(solver, node);
    case SG_MAX:
        return sg_rewrite_max(solver, node, is_dominated);
    case SG_OPAQUE:
        return sg_opaque_rewrite(solver, node);
    case SG_GE:
    case SG_EQ:
    case SG_NE:
        return sg_relation_rewrite(solver, node);
    default:
        return node->self;
    }
}

/* Follows a chain of replacements without recursion, however long it is. */
static sg_expr replaced(sg_solver *solver, sg_expr e) {
    while (sg_state_node(solver, e)->kind == SG_SYMBOL &&
           sg_state_note(solver, e)->known.replacement != SG_NONE) {
        e = sg_state_note(solver, e)->known.replacement;
        solver->work.spent++;
    }
    return e;
}

sg_expr sg_rewrite(sg_solver *solver, sg_expr e) {
    const sg_node *node = sg_state_node(solver, e);
    if ((node->count == 0 && node->kind != SG_SYMBOL) || solver->settings.skip[SG_RUNG_INTERVALS]) {
        return e;
    }
    sg_note *note = sg_state_note(solver, e);
    if (note->known.truth != SG_NONE) {
        return note->known.truth;
    }
    if (note->rewritten_epoch == solver->epoch) {
        return note->rewritten;
    }
    if (solver->rewriting_depth == MAX_REWRITING_DEPTH || solver->work.failure != SG_OK) {
        return e;
    }
    /* Rules that lead back here find it done. */
    note->rewritten = e;
    note->rewritten_epoch = solver->epoch;
    solver->rewriting_depth++;
    sg_expr result =
        node->kind == SG_SYMBOL ? replaced(solver, e) : sg_rewrite_arguments(solver, e, sg_rewrite);
    if (result == e) {
        result = apply_rules(solver, node);
    }
    if (result != e) {
        result = sg_rewrite(solver, result);
    }
    solver->rewriting_depth--;
    note->rewritten = result;
    return result;
}
