/* Conditions. */
#include "expr/intern.h"

static sg_expr truth(bool value) {
    return value ? SG_TRUE : SG_FALSE;
}

static sg_expr intern_condition(sg_arena *arena, sg_kind kind, const sg_expr *args,
                                uint32_t count) {
    if (args[0] == SG_NONE) {
        return SG_NONE;
    }
    return sg_arena_intern(
        arena, &(sg_node){.kind = kind, .type = SG_TYPE_BOOL, .count = count, .args = args});
}

sg_expr sg_expr_relation(sg_arena *arena, sg_kind kind, sg_expr p) {
    if (p == SG_NONE) {
        return SG_NONE;
    }
    sg_poly poly = sg_expr_poly(arena, p);
    if (poly.count == 0) {
        return truth(kind == SG_GE ? poly.constant >= 0 : (poly.constant == 0) == (kind == SG_EQ));
    }
    /* g*x + r >= 0 iff x + r//g >= 0, for g > 0; and g*x + r == 0 needs g to divide r. */
    sg_int g = sg_poly_content(&poly);
    if (kind != SG_GE) {
        if (g != 1 && sg_int_mod(poly.constant, g) != 0) {
            return truth(kind == SG_NE);
        }
        g = poly.coefficients[0] < 0 ? -g : g;
    }
    if (g != 1) {
        p = sg_poly_divide_terms(arena, &poly, g, sg_int_floordiv(poly.constant, g));
    }
    return intern_condition(arena, kind, &p, 1);
}

sg_expr sg_expr_compare(sg_arena *arena, sg_op op, sg_expr a, sg_expr b) {
    int sign = op == SG_OP_LT || op == SG_OP_LE ? -1 : 1;
    sg_sum difference;
    sg_sum_init(&difference, arena);
    difference.constant = op == SG_OP_LT || op == SG_OP_GT ? -1 : 0;
    sg_sum_add(&difference, sign, a);
    sg_sum_add(&difference, -sign, b);
    sg_kind kind = op == SG_OP_EQ ? SG_EQ : op == SG_OP_NE ? SG_NE : SG_GE;
    return sg_expr_relation(arena, kind, sg_sum_finish(&difference));
}

static sg_expr intern_junction(sg_arena *arena, sg_kind kind, sg_expr *args, uint32_t count) {
    sg_expr neutral = truth(kind == SG_AND);
    count = sg_exprs_sort_unique(args, count);
    for (; count > 0 && args[0] <= SG_TRUE; args++, count--) {
        if (args[0] != neutral) {
            return args[0];
        }
    }
    if (count < 2) {
        return count ? args[0] : neutral;
    }
    return intern_condition(arena, kind, args, count);
}

sg_expr sg_expr_junction(sg_arena *arena, sg_kind kind, const sg_expr *args, uint32_t count) {
    sg_exprs flat = {0};
    sg_status status = sg_exprs_flatten(arena, kind, args, count, &flat);
    sg_expr e = status == SG_OK ? intern_junction(arena, kind, flat.items, flat.count)
                                : sg_expr_fail(arena, status);
    sg_memory_free(arena->host, flat.items);
    return e;
}

sg_expr sg_expr_and(sg_arena *arena, sg_expr a, sg_expr b) {
    return sg_expr_junction(arena, SG_AND, (sg_expr[]){a, b}, 2);
}

sg_expr sg_expr_or(sg_arena *arena, sg_expr a, sg_expr b) {
    return sg_expr_junction(arena, SG_OR, (sg_expr[]){a, b}, 2);
}

/* De Morgan's laws. The result is remembered, since junctions share their arguments. */
static sg_expr negate_junction(sg_arena *arena, const sg_node *node) {
    sg_expr negation = SG_NONE;
    if (sg_map_get(&arena->negations, node->self, &negation)) {
        return negation;
    }
    sg_expr *args = sg_memory_allocate(arena->host, node->count, sizeof *args);
    if (!args) {
        return sg_expr_fail(arena, SG_NO_MEMORY);
    }
    uint32_t done = 0;
    for (; done < node->count; done++) {
        args[done] = sg_expr_not(arena, node->args[done]);
        if (args[done] == SG_NONE) {
            break;
        }
    }
    if (done == node->count) {
        negation = intern_junction(arena, node->kind == SG_AND ? SG_OR : SG_AND, args, done);
    }
    sg_memory_free(arena->host, args);
    if (negation != SG_NONE &&
        sg_map_put(arena->host, &arena->negations, node->self, negation) != SG_OK) {
        return sg_expr_fail(arena, SG_NO_MEMORY);
    }
    return negation;
}

sg_expr sg_expr_not(sg_arena *arena, sg_expr condition) {
    if (condition == SG_NONE) {
        return SG_NONE;
    }
    const sg_node *node = sg_expr_node(arena, condition);
    switch (node->kind) {
    case SG_BOOL:
        return truth(condition == SG_FALSE);
    case SG_GE:
        return sg_expr_relation(arena, SG_GE, sg_expr_affine(arena, -1, node->args[0], -1));
    case SG_EQ:
        return intern_condition(arena, SG_NE, node->args, 1);
    case SG_NE:
        return intern_condition(arena, SG_EQ, node->args, 1);
    case SG_AND:
    case SG_OR:
        return negate_junction(arena, node);
    case SG_NOT:
        return node->args[0];
    default:
        return intern_condition(arena, SG_NOT, &node->self, 1);
    }
}

sg_expr sg_expr_ite(sg_arena *arena, sg_expr condition, sg_expr a, sg_expr b) {
    if (condition == SG_NONE || a == SG_NONE || b == SG_NONE) {
        return SG_NONE;
    }
    if (condition == SG_TRUE || condition == SG_FALSE || a == b) {
        return condition == SG_TRUE ? a : b;
    }
    sg_type type = sg_expr_node(arena, a)->type;
    if (type == SG_TYPE_BOOL) {
        sg_expr then = sg_expr_and(arena, condition, a);
        return sg_expr_or(arena, then, sg_expr_and(arena, sg_expr_not(arena, condition), b));
    }
    sg_expr args[] = {condition, a, b};
    return sg_arena_intern(arena,
                           &(sg_node){.kind = SG_ITE, .type = type, .count = 3, .args = args});
}
