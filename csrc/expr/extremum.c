/* max, and min as a negated max. */
#include "expr/intern.h"

/* Arguments are compared in pairs only up to this many. */
enum { FEW_ARGUMENTS = 16 };

int sg_monomial_written_sign(const sg_arena *arena, sg_expr monomial) {
    uint32_t count;
    const sg_expr *atoms = sg_expr_factors(arena, monomial, &count);
    int sign = 1;
    for (uint32_t i = 0; i < count; i++) {
        const sg_node *atom = sg_expr_node(arena, atoms[i]);
        sign = atom->kind == SG_MAX && atom->op == SG_OP_MIN ? -sign : sign;
    }
    return sign;
}

/* Positive if `e` is written with plus signs, negative if with minus signs. */
static int written_tendency(const sg_arena *arena, sg_expr e) {
    sg_poly poly = sg_expr_poly(arena, e);
    bool plus = poly.constant > 0;
    bool minus = poly.constant < 0;
    for (uint32_t i = 0; i < poly.count; i++) {
        bool flipped = sg_monomial_written_sign(arena, poly.monomials[i]) < 0;
        *((poly.coefficients[i] > 0) != flipped ? &plus : &minus) = true;
    }
    return (poly.count ? 2 : 1) * (plus - minus);
}

/* max(x + c, x + d) == x + max(c, d) */
static bool is_dominated(const sg_arena *arena, sg_expr e, const sg_expr *others, uint32_t count) {
    sg_poly poly = sg_expr_poly(arena, e);
    for (uint32_t i = 0; i < count; i++) {
        sg_poly other = sg_expr_poly(arena, others[i]);
        if (other.constant > poly.constant && sg_poly_same_terms(&poly, &other)) {
            return true;
        }
    }
    return false;
}

static uint32_t drop_dominated(const sg_arena *arena, sg_expr *args, uint32_t count) {
    sg_expr greatest_constant = SG_NONE;
    for (uint32_t i = 0; i < count; i++) {
        sg_int value;
        if (sg_expr_as_int(arena, args[i], &value) &&
            (greatest_constant == SG_NONE || is_dominated(arena, greatest_constant, &args[i], 1))) {
            greatest_constant = args[i];
        }
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        sg_int value;
        bool dropped = sg_expr_as_int(arena, args[i], &value)
                           ? args[i] != greatest_constant
                           : count <= FEW_ARGUMENTS && is_dominated(arena, args[i], args, count);
        if (!dropped) {
            args[kept++] = args[i];
        }
    }
    return kept;
}

static sg_expr intern_max(sg_arena *arena, sg_expr *args, uint32_t count) {
    count = drop_dominated(arena, args, sg_exprs_sort_unique(args, count));
    if (count == 1) {
        return args[0];
    }
    int64_t tendency = 0;
    for (uint32_t i = 0; i < count; i++) {
        tendency += written_tendency(arena, args[i]);
    }
    sg_op reads_as = tendency < 0 ? SG_OP_MIN : SG_OP_MAX;
    return sg_arena_intern(
        arena, &(sg_node){.kind = SG_MAX, .op = reads_as, .count = count, .args = args});
}

static sg_expr signed_max(sg_arena *arena, int sign, const sg_expr *args, uint32_t count) {
    sg_exprs flat = {0};
    sg_status status = count ? SG_OK : SG_DOMAIN;
    for (uint32_t i = 0; i < count && status == SG_OK; i++) {
        sg_expr arg = sg_expr_affine(arena, sign, args[i], 0);
        status = sg_exprs_flatten(arena, SG_MAX, &arg, 1, &flat);
    }
    sg_expr e =
        status == SG_OK ? intern_max(arena, flat.items, flat.count) : sg_expr_fail(arena, status);
    sg_memory_free(arena->host, flat.items);
    return sg_expr_affine(arena, sign, e, 0);
}

sg_expr sg_expr_max(sg_arena *arena, const sg_expr *args, uint32_t count) {
    return signed_max(arena, 1, args, count);
}

sg_expr sg_expr_min(sg_arena *arena, const sg_expr *args, uint32_t count) {
    return signed_max(arena, -1, args, count);
}
