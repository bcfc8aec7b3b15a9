#include "expr/view.h"

#include "expr/intern.h"
#include "expr/summands.h"
#include "expr/walk.h"

/* Up to this many operands associate to the left, as they are read; more are split in halves. */
enum { SHORT_CHAIN = 8 };

static uint32_t split_point(uint32_t count) {
    return count <= SHORT_CHAIN ? count - 1 : count / 2;
}

static sg_view unary(sg_op op, sg_expr a) {
    return (sg_view){op, 1, {a}};
}

static sg_view binary(sg_op op, sg_expr a, sg_expr b) {
    return (sg_view){op, 2, {a, b}};
}

static bool is_constant(const sg_arena *arena, sg_expr e) {
    sg_int value;
    return e != SG_NONE && sg_expr_as_int(arena, e, &value);
}

/* The max of `args`, or for a sign of -1 its negation. */
static sg_expr signed_max(sg_arena *arena, int sign, const sg_expr *args, uint32_t count) {
    return sg_expr_affine(arena, sign, sg_expr_max(arena, args, count), 0);
}

static sg_view view_extremum(sg_arena *arena, const sg_node *node) {
    int sign = node->op == SG_OP_MIN ? -1 : 1;
    uint32_t split = split_point(node->count);
    sg_expr a = signed_max(arena, sign, node->args, split);
    sg_expr b = signed_max(arena, sign, node->args + split, node->count - split);
    if (node->op == SG_OP_MAX && node->count == 2) {
        sg_expr negated = sg_expr_neg(arena, a);
        if (negated == b || negated == SG_NONE) {
            return unary(SG_OP_ABS, negated == SG_NONE ? SG_NONE : a);
        }
    }
    return is_constant(arena, a) ? binary(node->op, b, a) : binary(node->op, a, b);
}

static sg_expr written_product(sg_arena *arena, const sg_expr *atoms, uint32_t count) {
    sg_expr product = sg_expr_product(arena, atoms, count);
    return sg_expr_affine(arena, sg_monomial_written_sign(arena, product), product, 0);
}

static sg_view view_product(sg_arena *arena, const sg_node *node) {
    uint32_t split = node->count - 1;
    while (split > 0 && node->args[split - 1] == node->args[split]) {
        split--;
    }
    if (split == 0) {
        sg_expr base = written_product(arena, node->args, 1);
        return binary(SG_OP_POW, base, sg_expr_int(arena, node->count));
    }
    sg_expr first = written_product(arena, node->args, split);
    return binary(SG_OP_MUL, first,
                  written_product(arena, node->args + split, node->count - split));
}

static sg_view view_arguments(sg_op op, const sg_node *node) {
    sg_view view = {.op = op, .count = node->count};
    for (uint32_t i = 0; i < node->count; i++) {
        view.operands[i] = node->args[i];
    }
    return view;
}

/* Of a monomial, what is viewed is its written form, which may be its negation. */
static sg_view view_node(sg_arena *arena, const sg_node *node) {
    switch (node->kind) {
    case SG_SYMBOL:
        return (sg_view){.op = SG_OP_SYMBOL};
    case SG_PRODUCT:
        return view_product(arena, node);
    case SG_MAX:
        return view_extremum(arena, node);
    case SG_FLOORDIV:
        return view_arguments(SG_OP_FLOORDIV, node);
    case SG_ITE:
        return view_arguments(SG_OP_ITE, node);
    case SG_OPAQUE:
        return view_arguments(node->op, node);
    case SG_NOT: {
        const sg_node *inner = sg_expr_node(arena, node->args[0]);
        return inner->op == SG_OP_EQ ? view_arguments(SG_OP_NE, inner)
                                     : view_arguments(SG_OP_NOT, node);
    }
    case SG_AND:
    case SG_OR: {
        uint32_t split = split_point(node->count);
        sg_expr first = sg_expr_junction(arena, node->kind, node->args, split);
        return binary(node->kind == SG_AND ? SG_OP_AND : SG_OP_OR, first,
                      sg_expr_junction(arena, node->kind, node->args + split, node->count - split));
    }
    default:
        return (sg_view){.op = SG_OP_CONST};
    }
}

/* `constant` plus those of the summands whose coefficients have this sign, made positive. */
static sg_expr add_up(sg_arena *arena, const sg_summand *items, uint32_t count, int sign,
                      sg_int constant) {
    sg_sum sum;
    sg_sum_init(&sum, arena);
    sum.constant = constant;
    for (uint32_t i = 0; i < count; i++) {
        if (sign * items[i].coefficient > 0) {
            sg_sum_add(&sum, sign * items[i].coefficient, items[i].unit);
        }
    }
    return sg_sum_finish(&sum);
}

static sg_expr side(sg_arena *arena, const sg_summands *summands, int sign, sg_int constant) {
    return add_up(arena, summands->list.items, summands->list.count, sign, constant);
}

static uint32_t count_positive(const sg_summands *summands) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < summands->list.count; i++) {
        count += summands->list.items[i].coefficient > 0;
    }
    return count;
}

static sg_view view_summand(sg_arena *arena, const sg_summand *summand) {
    if (summand->coefficient != 1) {
        return binary(SG_OP_MUL, sg_expr_int(arena, summand->coefficient), summand->unit);
    }
    if (summand->divisor == SG_NONE) {
        sg_expr monomial = sg_expr_poly(arena, summand->unit).monomials[0];
        return view_node(arena, sg_expr_node(arena, monomial));
    }
    if (summand->cofactor == SG_ONE) {
        return binary(SG_OP_MOD, summand->dividend, summand->divisor);
    }
    return binary(SG_OP_MUL, summand->cofactor,
                  sg_expr_mod(arena, summand->dividend, summand->divisor));
}

/* Undoes two normalisations that move a constant out of a lone division. */
static bool absorb_constant(sg_arena *arena, const sg_summand *summand, sg_int constant,
                            sg_view *view) {
    sg_int c;
    /* c - 1 - (x + c - 1) % c == -x % c */
    if (summand->coefficient == -1 && summand->cofactor == SG_ONE &&
        sg_expr_as_int(arena, summand->divisor, &c) && constant == c - 1 && c > 2 &&
        sg_expr_poly(arena, summand->dividend).constant == c - 1) {
        sg_expr negated = sg_expr_affine(arena, -1, summand->dividend, c - 1);
        *view = binary(SG_OP_MOD, negated, summand->divisor);
        return true;
    }
    /* (x + r)//c - k == (x + r - c*k)//c */
    const sg_node *unit = sg_expr_node(arena, summand->unit);
    sg_int shift;
    if (summand->coefficient == 1 && constant < 0 && unit->kind == SG_FLOORDIV &&
        sg_expr_as_int(arena, unit->args[1], &c) &&
        sg_expr_poly(arena, unit->args[0]).constant != 0 && sg_int_mul(c, constant, &shift)) {
        sg_expr shifted = sg_expr_affine(arena, 1, unit->args[0], shift);
        *view = binary(SG_OP_FLOORDIV, shifted, unit->args[1]);
        return true;
    }
    return false;
}

static sg_view view_sum(sg_arena *arena, sg_expr e, const sg_summands *summands) {
    const sg_summand *items = summands->list.items;
    uint32_t count = summands->list.count;
    uint32_t positive = count_positive(summands);
    sg_int constant = summands->constant;
    sg_view view;
    if (count == 1 && constant != 0 && absorb_constant(arena, items, constant, &view)) {
        return view;
    }
    if (constant > 0 && positive == 0) {
        sg_expr minuend = sg_expr_int(arena, constant);
        return binary(SG_OP_SUB, minuend, side(arena, summands, -1, 0));
    }
    if (constant != 0) {
        sg_expr rest = sg_expr_affine(arena, 1, e, -constant);
        return binary(constant > 0 ? SG_OP_ADD : SG_OP_SUB, rest,
                      sg_expr_int(arena, sg_int_abs(constant)));
    }
    if (positive == 0) {
        return unary(SG_OP_NEG, sg_expr_neg(arena, e));
    }
    if (positive < count) {
        sg_expr added = side(arena, summands, 1, 0);
        return binary(SG_OP_SUB, added, side(arena, summands, -1, 0));
    }
    if (count == 1) {
        return view_summand(arena, items);
    }
    uint32_t split = split_point(count);
    sg_expr first = add_up(arena, items, split, 1, 0);
    return binary(SG_OP_ADD, first, add_up(arena, items + split, count - split, 1, 0));
}

/* SG_NONE on failure. */
static sg_expr earliest_symbol(sg_arena *arena, sg_expr e) {
    sg_exprs symbols = {0};
    sg_status status = sg_expr_symbols(arena, e, &symbols);
    sg_expr earliest = symbols.count ? symbols.items[0] : SG_ZERO;
    sg_memory_free(arena->host, symbols.items);
    return status == SG_OK ? earliest : sg_expr_fail(arena, status);
}

/* The side with the earliest symbol goes first. */
static sg_view view_equality(sg_arena *arena, sg_op op, sg_expr a, sg_expr b) {
    sg_expr a_symbol = earliest_symbol(arena, a);
    sg_expr b_symbol = earliest_symbol(arena, b);
    if (a_symbol == SG_NONE || b_symbol == SG_NONE) {
        return binary(op, SG_NONE, SG_NONE);
    }
    return b_symbol < a_symbol ? binary(op, b, a) : binary(op, a, b);
}

/* Moves summands across the relation until none is negative. */
static sg_view view_relation(sg_arena *arena, sg_kind kind, const sg_summands *summands) {
    sg_op op = kind == SG_GE ? SG_OP_GE : kind == SG_EQ ? SG_OP_EQ : SG_OP_NE;
    uint32_t positive = count_positive(summands);
    sg_int constant = summands->constant;
    if (positive == 0 || positive == summands->list.count) {
        int sign = positive ? 1 : -1;
        sg_expr subject = side(arena, summands, sign, 0);
        return binary(op == SG_OP_GE && sign < 0 ? SG_OP_LE : op, subject,
                      sg_expr_int(arena, -sign * constant));
    }
    bool strict = kind == SG_GE && constant == -1;
    sg_expr plus = side(arena, summands, 1, constant > 0 ? constant : 0);
    sg_expr minus = side(arena, summands, -1, constant < 0 && !strict ? -constant : 0);
    if (kind == SG_GE) {
        return binary(strict ? SG_OP_LT : SG_OP_LE, minus, plus);
    }
    return view_equality(arena, op, plus, minus);
}

static sg_status view_by_summands(sg_arena *arena, const sg_node *node, sg_view *view) {
    bool is_relation = node->type == SG_TYPE_BOOL;
    sg_summands summands = {0};
    sg_status status = sg_expr_summands(arena, is_relation ? node->args[0] : node->self, &summands);
    if (status == SG_OK) {
        *view = is_relation ? view_relation(arena, node->kind, &summands)
                            : view_sum(arena, node->self, &summands);
    }
    sg_memory_free(arena->host, summands.list.items);
    return status;
}

sg_status sg_expr_view(sg_arena *arena, sg_expr e, sg_view *view) {
    SG_TRY(sg_expr_status(arena, e));
    const sg_node *node = sg_expr_node(arena, e);
    if ((node->kind == SG_POLY && node->count > 0) || node->kind == SG_GE || node->kind == SG_EQ ||
        node->kind == SG_NE) {
        SG_TRY(view_by_summands(arena, node, view));
    } else if (sg_monomial_written_sign(arena, e) < 0) {
        *view = unary(SG_OP_NEG, sg_expr_neg(arena, e));
    } else {
        *view = view_node(arena, node);
    }
    for (uint32_t i = 0; i < view->count; i++) {
        SG_TRY(sg_expr_status(arena, view->operands[i]));
    }
    return SG_OK;
}
