/* Floor division. Each rewrite stands beside its identity, which holds for every sign. */
#include "expr/intern.h"

static sg_expr intern_division(sg_arena *arena, sg_expr a, sg_expr b, unsigned flags) {
    if (a == SG_NONE || b == SG_NONE) {
        return SG_NONE;
    }
    sg_expr args[] = {a, b};
    return sg_arena_intern(
        arena, &(sg_node){.kind = SG_FLOORDIV, .flags = flags, .count = 2, .args = args});
}

static bool all_negative(const sg_poly *poly) {
    for (uint32_t i = 0; i < poly->count; i++) {
        if (poly->coefficients[i] > 0) {
            return false;
        }
    }
    return true;
}

/* (x//d + r)//c == (x + d*r)//(d*c), for d, c > 0. False where the shape or the size is wrong. */
static bool merge_nested(sg_arena *arena, const sg_poly *poly, sg_int c, sg_expr *numerator,
                         sg_int *divisor) {
    if (poly->count != 1 || poly->coefficients[0] != 1) {
        return false;
    }
    const sg_node *inner = sg_expr_node(arena, poly->monomials[0]);
    sg_int d;
    if (inner->kind != SG_FLOORDIV || !sg_expr_as_int(arena, inner->args[1], &d) ||
        !sg_int_mul(d, c, divisor)) {
        return false;
    }
    *numerator = sg_expr_affine(arena, 1, inner->args[0], d * poly->constant); /* 0 <= r < c */
    return true;
}

static sg_expr divide_by_constant(sg_arena *arena, sg_expr a, sg_int c);

/* a//c, where no coefficient of `a` is a multiple of c and its constant is in [0, c). */
static sg_expr divide_remainder(sg_arena *arena, sg_expr a, sg_int c) {
    if (a == SG_NONE) {
        return SG_NONE;
    }
    sg_poly poly = sg_expr_poly(arena, a);
    if (poly.count == 0) {
        return SG_ZERO;
    }
    /* (g*x + r)//(g*d) == (x + r//g)//d, for g, d > 0 */
    sg_int g = sg_int_gcd(c, sg_poly_content(&poly));
    if (g > 1) {
        sg_expr reduced = sg_poly_divide_terms(arena, &poly, g, sg_int_floordiv(poly.constant, g));
        return divide_remainder(arena, reduced, sg_int_floordiv(c, g));
    }
    /* x//c == -((c - 1 - x)//c), for c > 0 */
    if (all_negative(&poly)) {
        return sg_expr_neg(arena, divide_remainder(arena, sg_expr_affine(arena, -1, a, c - 1), c));
    }
    sg_expr numerator;
    sg_int divisor;
    if (merge_nested(arena, &poly, c, &numerator, &divisor)) {
        return divide_by_constant(arena, numerator, divisor);
    }
    return intern_division(arena, a, sg_expr_int(arena, c), 0);
}

/* (c*q + r)//c == q + r//c, for c > 0 */
static sg_expr divide_by_constant(sg_arena *arena, sg_expr a, sg_int c) {
    if (a == SG_NONE || c == 1) {
        return a;
    }
    sg_poly poly = sg_expr_poly(arena, a);
    sg_sum quotient;
    sg_sum remainder;
    sg_sum_init(&quotient, arena);
    sg_sum_init(&remainder, arena);
    quotient.constant = sg_int_floordiv(poly.constant, c);
    remainder.constant = sg_int_mod(poly.constant, c);
    for (uint32_t i = 0; i < poly.count; i++) {
        if (sg_int_mod(poly.coefficients[i], c) == 0) {
            sg_sum_add(&quotient, sg_int_floordiv(poly.coefficients[i], c), poly.monomials[i]);
        } else {
            sg_sum_add(&remainder, poly.coefficients[i], poly.monomials[i]);
        }
    }
    sg_sum_add(&quotient, 1, divide_remainder(arena, sg_sum_finish(&remainder), c));
    return sg_sum_finish(&quotient);
}

static bool atom_divides(const sg_arena *arena, sg_expr atom, const sg_poly *poly) {
    bool found = poly->constant == 0;
    for (uint32_t i = 0; i < poly->count && found; i++) {
        uint32_t count;
        const sg_expr *atoms = sg_expr_factors(arena, poly->monomials[i], &count);
        found = false;
        for (uint32_t j = 0; j < count; j++) {
            found |= atoms[j] == atom;
        }
    }
    return found;
}

static sg_expr divide_by_atom(sg_arena *arena, const sg_poly *poly, sg_expr atom) {
    sg_sum sum;
    sg_sum_init(&sum, arena);
    for (uint32_t i = 0; i < poly->count; i++) {
        sg_expr quotient = SG_NONE;
        sg_monomial_divide(arena, poly->monomials[i], atom, &quotient);
        sg_sum_add(&sum, poly->coefficients[i], quotient);
    }
    return sg_sum_finish(&sum);
}

/* (f*x)//(f*y) == x//y, for f*y != 0. Cancels one such f, if there is one. */
static bool cancel_factor(sg_arena *arena, sg_expr *a, sg_expr *b) {
    sg_poly top = sg_expr_poly(arena, *a);
    sg_poly bottom = sg_expr_poly(arena, *b);
    if (bottom.count == 0) {
        return false;
    }
    sg_int g = sg_int_gcd(sg_int_gcd(sg_poly_content(&top), top.constant),
                          sg_int_gcd(sg_poly_content(&bottom), bottom.constant));
    if (g > 1) {
        *a = sg_poly_divide_terms(arena, &top, g, sg_int_floordiv(top.constant, g));
        *b = sg_poly_divide_terms(arena, &bottom, g, sg_int_floordiv(bottom.constant, g));
        return true;
    }
    uint32_t count;
    const sg_expr *atoms = sg_expr_factors(arena, bottom.monomials[0], &count);
    for (uint32_t i = 0; i < count; i++) {
        if (atom_divides(arena, atoms[i], &bottom) && atom_divides(arena, atoms[i], &top)) {
            *a = divide_by_atom(arena, &top, atoms[i]);
            *b = divide_by_atom(arena, &bottom, atoms[i]);
            return true;
        }
    }
    return false;
}

sg_expr sg_expr_floordiv(sg_arena *arena, sg_expr a, sg_expr b) {
    do {
        if (a == SG_NONE || b == SG_NONE) {
            return SG_NONE;
        }
        if (b == SG_ZERO) {
            return sg_expr_fail(arena, SG_ZERO_DIVISION);
        }
        if (a == SG_ZERO || a == b) {
            return a == b ? SG_ONE : SG_ZERO;
        }
    } while (cancel_factor(arena, &a, &b));
    sg_int c;
    if (!sg_expr_as_int(arena, b, &c)) {
        return intern_division(arena, a, b, SG_HAS_NONLINEAR);
    }
    /* x//c == (-x)//(-c) */
    return divide_by_constant(arena, c < 0 ? sg_expr_neg(arena, a) : a, sg_int_abs(c));
}

sg_expr sg_expr_mod(sg_arena *arena, sg_expr a, sg_expr b) {
    return sg_expr_sub(arena, a, sg_expr_mul(arena, b, sg_expr_floordiv(arena, a, b)));
}
