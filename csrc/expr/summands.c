/* Finds the remainders hidden in a polynomial: a - b*(a//b) is a % b. A remainder is taken out
 * only if each of its terms is there in full, so what is left is always smaller. */
#include "expr/summands.h"

#include "expr/intern.h"

#include <string.h>

/* Remainders of quotients are sought among pairs of terms, so only in sums this short. */
enum { FEW_TERMS = 32 };

typedef struct {
    sg_arena *arena;
    sg_poly poly;
    sg_int *left; /* what is left of each coefficient */
    sg_summands *summands;
} splitter;

static sg_int *find_left(const splitter *split, sg_expr monomial) {
    uint32_t low = 0;
    uint32_t high = split->poly.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (split->poly.monomials[middle] < monomial) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    bool found = low < split->poly.count && split->poly.monomials[low] == monomial;
    return found ? &split->left[low] : NULL;
}

static bool contains(const splitter *split, const sg_poly *part) {
    for (uint32_t i = 0; i < part->count; i++) {
        const sg_int *left = find_left(split, part->monomials[i]);
        sg_int wanted = part->coefficients[i];
        if (!left || (wanted > 0 ? *left < wanted : *left > wanted)) {
            return false;
        }
    }
    return part->count > 0;
}

/* Takes out the summand if it is there. One too large to build is not there. */
static sg_status take_remainder(splitter *split, sg_summand summand) {
    sg_arena *arena = split->arena;
    SG_TRY(sg_expr_status(arena, summand.cofactor));
    int sign = sg_monomial_written_sign(arena, summand.cofactor);
    summand.coefficient *= sign;
    summand.cofactor = sg_expr_affine(arena, sign, summand.cofactor, 0);
    summand.unit =
        sg_expr_mul(arena, summand.cofactor, sg_expr_mod(arena, summand.dividend, summand.divisor));
    sg_expr whole = sg_expr_affine(arena, summand.coefficient, summand.unit, 0);
    if (whole == SG_NONE) {
        return arena->failure == SG_NO_MEMORY ? SG_NO_MEMORY : SG_OK;
    }
    sg_poly part = sg_expr_poly(arena, whole);
    sg_int constant;
    if (!contains(split, &part) ||
        !sg_int_sub(split->summands->constant, part.constant, &constant)) {
        return SG_OK;
    }
    split->summands->constant = constant;
    for (uint32_t i = 0; i < part.count; i++) {
        *find_left(split, part.monomials[i]) -= part.coefficients[i];
    }
    return SG_PUSH(arena->host, &split->summands->list, summand);
}

/* Tries term `index` as the last term of -k*cofactor*b*(a//b). */
static sg_status try_remainder(splitter *split, uint32_t index, sg_expr quotient, sg_expr a,
                               sg_expr b) {
    sg_arena *arena = split->arena;
    SG_TRY(sg_expr_status(arena, b));
    sg_poly divisor = sg_expr_poly(arena, b);
    sg_int scale = divisor.count ? divisor.coefficients[divisor.count - 1] : divisor.constant;
    if (split->left[index] == 0 || sg_int_mod(split->left[index], scale) != 0) {
        return SG_OK;
    }
    sg_expr cofactor = SG_NONE;
    sg_monomial_divide(arena, split->poly.monomials[index], quotient, &cofactor);
    SG_TRY(sg_expr_status(arena, cofactor));
    if (divisor.count &&
        !sg_monomial_divide(arena, cofactor, divisor.monomials[divisor.count - 1], &cofactor)) {
        return SG_OK;
    }
    sg_int coefficient = -sg_int_floordiv(split->left[index], scale);
    return take_remainder(split, (sg_summand){coefficient, SG_NONE, cofactor, a, b});
}

/* (x//d + r) % c holds x//d and (x + d*r)//(d*c), since the two divisions were merged. */
static sg_status try_remainder_of_quotient(splitter *split, uint32_t index, const sg_node *outer,
                                           const sg_node *inner) {
    sg_arena *arena = split->arena;
    sg_int merged;
    sg_int d;
    if (inner->kind != SG_FLOORDIV || !sg_expr_as_int(arena, outer->args[1], &merged) ||
        !sg_expr_as_int(arena, inner->args[1], &d) || d >= merged || sg_int_mod(merged, d) != 0) {
        return SG_OK;
    }
    sg_poly shifted = sg_expr_poly(arena, outer->args[0]);
    sg_poly x = sg_expr_poly(arena, inner->args[0]);
    sg_int shift = shifted.constant - x.constant; /* neither is negative */
    if (!sg_poly_same_terms(&shifted, &x) || sg_int_mod(shift, d) != 0) {
        return SG_OK;
    }
    sg_expr dividend = sg_expr_affine(arena, 1, inner->self, sg_int_floordiv(shift, d));
    sg_expr c = sg_expr_int(arena, sg_int_floordiv(merged, d));
    return try_remainder(split, index, outer->self, dividend, c);
}

static sg_status take_remainders_at(splitter *split, uint32_t index) {
    uint32_t count;
    const sg_expr *atoms = sg_expr_factors(split->arena, split->poly.monomials[index], &count);
    while (count-- > 0) {
        const sg_node *atom = sg_expr_node(split->arena, atoms[count]);
        if (atom->kind != SG_FLOORDIV) {
            continue;
        }
        SG_TRY(try_remainder(split, index, atom->self, atom->args[0], atom->args[1]));
        for (uint32_t i = 0; i < split->poly.count && split->poly.count <= FEW_TERMS; i++) {
            const sg_node *other = sg_expr_node(split->arena, split->poly.monomials[i]);
            SG_TRY(try_remainder_of_quotient(split, index, atom, other));
        }
    }
    return SG_OK;
}

static void reverse(sg_summand *items, uint32_t count) {
    for (uint32_t i = 0; i < count / 2; i++) {
        sg_summand item = items[i];
        items[i] = items[count - 1 - i];
        items[count - 1 - i] = item;
    }
}

static sg_status take_plain_term(splitter *split, uint32_t index) {
    sg_arena *arena = split->arena;
    int sign = sg_monomial_written_sign(arena, split->poly.monomials[index]);
    sg_summand summand = {.coefficient = sign * split->left[index]};
    summand.unit = sg_expr_affine(arena, sign, split->poly.monomials[index], 0);
    SG_TRY(sg_expr_status(arena, summand.unit));
    return SG_PUSH(arena->host, &split->summands->list, summand);
}

static sg_status take_all(splitter *split) {
    /* Newest first, since an outer remainder holds the terms of an inner one. */
    for (uint32_t i = split->poly.count; i-- > 0;) {
        SG_TRY(take_remainders_at(split, i));
    }
    for (uint32_t i = split->poly.count; i-- > 0;) {
        if (split->left[i] != 0) {
            SG_TRY(take_plain_term(split, i));
        }
    }
    reverse(split->summands->list.items, split->summands->list.count);
    return SG_OK;
}

sg_status sg_expr_summands(sg_arena *arena, sg_expr e, sg_summands *summands) {
    splitter split = {.arena = arena, .poly = sg_expr_poly(arena, e), .summands = summands};
    summands->constant = split.poly.constant;
    if (split.poly.count == 0) {
        return SG_OK;
    }
    split.left = sg_memory_allocate(arena->host, split.poly.count, sizeof *split.left);
    if (!split.left) {
        return SG_NO_MEMORY;
    }
    memcpy(split.left, split.poly.coefficients, split.poly.count * sizeof *split.left);
    sg_status status = take_all(&split);
    sg_memory_free(arena->host, split.left);
    return status;
}
