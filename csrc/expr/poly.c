/* Sums and products. */
#include "expr/intern.h"

#include <stdlib.h>
#include <string.h>

enum { SHORT_SUM = 16 };

static const sg_int UNIT_COEFFICIENT = 1;

sg_poly sg_expr_poly(const sg_arena *arena, sg_expr e) {
    const sg_node *node = sg_expr_node(arena, e);
    if (node->kind == SG_POLY) {
        return (sg_poly){node->constant, node->count, node->coefficients, node->args};
    }
    return (sg_poly){0, 1, &UNIT_COEFFICIENT, &node->self};
}

const sg_expr *sg_expr_factors(const sg_arena *arena, sg_expr monomial, uint32_t *count) {
    const sg_node *node = sg_expr_node(arena, monomial);
    *count = node->kind == SG_PRODUCT ? node->count : 1;
    return node->kind == SG_PRODUCT ? node->args : &node->self;
}

sg_int sg_poly_content(const sg_poly *poly) {
    sg_int content = 0;
    for (uint32_t i = 0; i < poly->count && content != 1; i++) {
        content = sg_int_gcd(poly->coefficients[i], content);
    }
    return content;
}

bool sg_poly_same_terms(const sg_poly *a, const sg_poly *b) {
    if (a->count != b->count) {
        return false;
    }
    for (uint32_t i = 0; i < a->count; i++) {
        if (a->monomials[i] != b->monomials[i] || a->coefficients[i] != b->coefficients[i]) {
            return false;
        }
    }
    return true;
}

void sg_sum_init(sg_sum *sum, sg_arena *arena) {
    sum->arena = arena;
    sum->status = SG_OK;
    sum->constant = 0;
    sum->terms = sum->first_terms;
    sum->count = 0;
    sum->capacity = sizeof sum->first_terms / sizeof *sum->first_terms;
}

static sg_status make_room(sg_sum *sum, uint32_t extra) {
    size_t needed = (size_t)sum->count + extra;
    if (needed <= sum->capacity) {
        return SG_OK;
    }
    if (needed > 4 * (size_t)SG_MAX_TERMS) {
        return SG_TOO_LARGE;
    }
    bool moving_out = sum->terms == sum->first_terms;
    sg_term *terms = moving_out ? NULL : sum->terms;
    SG_TRY(sg_memory_grow(sum->arena->host, (void *)&terms, &sum->capacity, needed, sizeof *terms));
    if (moving_out) {
        memcpy(terms, sum->first_terms, sum->count * sizeof *terms);
    }
    sum->terms = terms;
    return SG_OK;
}

void sg_sum_reserve(sg_sum *sum, uint32_t terms) {
    if (sum->status == SG_OK) {
        sum->status = make_room(sum, terms);
    }
}

static sg_status add_scaled(sg_sum *sum, sg_int factor, sg_expr e) {
    SG_TRY(sg_expr_status(sum->arena, e));
    sg_poly poly = sg_expr_poly(sum->arena, e);
    sg_int scaled;
    if (!sg_int_mul(factor, poly.constant, &scaled) ||
        !sg_int_add(sum->constant, scaled, &sum->constant)) {
        return SG_OVERFLOW;
    }
    SG_TRY(make_room(sum, poly.count));
    for (uint32_t i = 0; i < poly.count; i++) {
        if (!sg_int_mul(factor, poly.coefficients[i], &scaled)) {
            return SG_OVERFLOW;
        }
        sum->terms[sum->count++] = (sg_term){scaled, poly.monomials[i]};
    }
    return SG_OK;
}

void sg_sum_add(sg_sum *sum, sg_int factor, sg_expr e) {
    if (sum->status == SG_OK) {
        sum->status = add_scaled(sum, factor, e);
    }
}

static int compare_terms(const void *a, const void *b) {
    const sg_term *left = a;
    const sg_term *right = b;
    if (left->monomial != right->monomial) {
        return left->monomial < right->monomial ? -1 : 1;
    }
    /* A total order, so that whether a partial sum overflows does not depend on qsort. */
    return (left->coefficient > right->coefficient) - (left->coefficient < right->coefficient);
}

static void sort_terms(sg_term *terms, uint32_t count) {
    uint32_t sorted = 1;
    while (sorted < count && terms[sorted - 1].monomial <= terms[sorted].monomial) {
        sorted++;
    }
    if (sorted + SHORT_SUM < count) {
        qsort(terms, count, sizeof *terms, compare_terms);
        return;
    }
    for (; sorted < count; sorted++) {
        sg_term term = terms[sorted];
        uint32_t place = sorted;
        for (; place > 0 && terms[place - 1].monomial > term.monomial; place--) {
            terms[place] = terms[place - 1];
        }
        terms[place] = term;
    }
}

static sg_status combine_like_terms(sg_sum *sum) {
    sort_terms(sum->terms, sum->count);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < sum->count;) {
        sg_term term = sum->terms[i++];
        for (; i < sum->count && sum->terms[i].monomial == term.monomial; i++) {
            if (!sg_int_add(term.coefficient, sum->terms[i].coefficient, &term.coefficient)) {
                return SG_OVERFLOW;
            }
        }
        if (term.coefficient != 0) {
            sum->terms[kept++] = term;
        }
    }
    sum->count = kept;
    return SG_OK;
}

static sg_expr intern_sum(const sg_sum *sum) {
    sg_arena *arena = sum->arena;
    if (sum->count == 0) {
        return sg_expr_int(arena, sum->constant);
    }
    if (sum->count == 1 && sum->constant == 0 && sum->terms[0].coefficient == 1) {
        return sum->terms[0].monomial;
    }
    sg_int short_coefficients[SHORT_SUM];
    sg_expr short_monomials[SHORT_SUM];
    sg_int *coefficients = short_coefficients;
    sg_expr *monomials = short_monomials;
    void *block = NULL;
    if (sum->count > SHORT_SUM) {
        block = sg_memory_allocate(arena->host, sum->count, sizeof(sg_int) + sizeof(sg_expr));
        if (!block) {
            return sg_expr_fail(arena, SG_NO_MEMORY);
        }
        coefficients = block;
        monomials = (sg_expr *)(coefficients + sum->count);
    }
    for (uint32_t i = 0; i < sum->count; i++) {
        coefficients[i] = sum->terms[i].coefficient;
        monomials[i] = sum->terms[i].monomial;
    }
    sg_expr e = sg_arena_intern(arena, &(sg_node){.kind = SG_POLY,
                                                  .count = sum->count,
                                                  .args = monomials,
                                                  .coefficients = coefficients,
                                                  .constant = sum->constant});
    sg_memory_free(arena->host, block);
    return e;
}

sg_expr sg_sum_finish(sg_sum *sum) {
    sg_status status = sum->status == SG_OK ? combine_like_terms(sum) : sum->status;
    sg_expr e = status == SG_OK ? intern_sum(sum) : sg_expr_fail(sum->arena, status);
    if (sum->terms != sum->first_terms) {
        sg_memory_free(sum->arena->host, sum->terms);
    }
    return e;
}

static sg_expr combine(sg_arena *arena, sg_int a_factor, sg_expr a, sg_int b_factor, sg_expr b) {
    sg_sum sum;
    sg_sum_init(&sum, arena);
    sg_sum_add(&sum, a_factor, a);
    sg_sum_add(&sum, b_factor, b);
    return sg_sum_finish(&sum);
}

sg_expr sg_expr_add(sg_arena *arena, sg_expr a, sg_expr b) {
    return combine(arena, 1, a, 1, b);
}

sg_expr sg_expr_sub(sg_arena *arena, sg_expr a, sg_expr b) {
    return combine(arena, 1, a, -1, b);
}

sg_expr sg_expr_affine(sg_arena *arena, sg_int factor, sg_expr a, sg_int offset) {
    return factor == 1 && offset == 0 ? a : combine(arena, factor, a, offset, SG_ONE);
}

sg_expr sg_expr_neg(sg_arena *arena, sg_expr a) {
    return sg_expr_affine(arena, -1, a, 0);
}

sg_expr sg_poly_divide_terms(sg_arena *arena, const sg_poly *poly, sg_int divisor,
                             sg_int constant) {
    sg_sum sum;
    sg_sum_init(&sum, arena);
    sum.constant = constant;
    for (uint32_t i = 0; i < poly->count; i++) {
        sg_sum_add(&sum, sg_int_floordiv(poly->coefficients[i], divisor), poly->monomials[i]);
    }
    return sg_sum_finish(&sum);
}

sg_expr sg_expr_product(sg_arena *arena, const sg_expr *atoms, uint32_t count) {
    if (count < 2) {
        return count ? atoms[0] : SG_ONE;
    }
    if (count > SG_MAX_DEGREE) {
        return sg_expr_fail(arena, SG_TOO_LARGE);
    }
    sg_expr sorted[SG_MAX_DEGREE];
    for (uint32_t i = 0; i < count; i++) {
        uint32_t place = i;
        for (; place > 0 && sorted[place - 1] > atoms[i]; place--) {
            sorted[place] = sorted[place - 1];
        }
        sorted[place] = atoms[i];
    }
    if (sorted[0] == SG_NONE) {
        return SG_NONE;
    }
    sg_node key = {.kind = SG_PRODUCT, .flags = SG_HAS_NONLINEAR, .count = count, .args = sorted};
    return sg_arena_intern(arena, &key);
}

static sg_expr multiply_monomials(sg_arena *arena, sg_expr a, sg_expr b) {
    uint32_t a_count;
    uint32_t b_count;
    const sg_expr *a_atoms = sg_expr_factors(arena, a, &a_count);
    const sg_expr *b_atoms = sg_expr_factors(arena, b, &b_count);
    sg_expr atoms[2 * SG_MAX_DEGREE];
    memcpy(atoms, a_atoms, a_count * sizeof *atoms);
    memcpy(atoms + a_count, b_atoms, b_count * sizeof *atoms);
    return sg_expr_product(arena, atoms, a_count + b_count);
}

bool sg_monomial_divide(sg_arena *arena, sg_expr dividend, sg_expr divisor, sg_expr *quotient) {
    uint32_t count;
    uint32_t divisor_count;
    const sg_expr *atoms = sg_expr_factors(arena, dividend, &count);
    const sg_expr *divisor_atoms = sg_expr_factors(arena, divisor, &divisor_count);
    sg_expr rest[SG_MAX_DEGREE];
    uint32_t kept = 0;
    uint32_t matched = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (matched < divisor_count && atoms[i] == divisor_atoms[matched]) {
            matched++;
        } else {
            rest[kept++] = atoms[i];
        }
    }
    if (matched < divisor_count) {
        return false;
    }
    *quotient = sg_expr_product(arena, rest, kept);
    return true;
}

static void add_cross_terms(sg_sum *sum, const sg_poly *a, const sg_poly *b) {
    for (uint32_t i = 0; i < a->count; i++) {
        for (uint32_t j = 0; j < b->count && sum->status == SG_OK; j++) {
            sg_int coefficient;
            if (!sg_int_mul(a->coefficients[i], b->coefficients[j], &coefficient)) {
                sum->status = SG_OVERFLOW;
                return;
            }
            sg_sum_add(sum, coefficient,
                       multiply_monomials(sum->arena, a->monomials[i], b->monomials[j]));
        }
    }
}

sg_expr sg_expr_mul(sg_arena *arena, sg_expr a, sg_expr b) {
    if (a == SG_NONE || b == SG_NONE) {
        return SG_NONE;
    }
    sg_poly left = sg_expr_poly(arena, a);
    sg_poly right = sg_expr_poly(arena, b);
    if (left.count == 0) {
        return sg_expr_affine(arena, left.constant, b, 0);
    }
    if (right.count == 0) {
        return sg_expr_affine(arena, right.constant, a, 0);
    }
    if ((uint64_t)left.count * right.count > SG_MAX_EXPANSION) {
        return sg_expr_fail(arena, SG_TOO_LARGE);
    }
    sg_sum sum;
    sg_sum_init(&sum, arena);
    if (left.constant != 0) {
        sg_sum_add(&sum, left.constant, b);
    }
    for (uint32_t i = 0; i < left.count && right.constant != 0; i++) {
        sg_int coefficient;
        if (sg_int_mul(left.coefficients[i], right.constant, &coefficient)) {
            sg_sum_add(&sum, coefficient, left.monomials[i]);
        } else {
            sum.status = SG_OVERFLOW;
        }
    }
    add_cross_terms(&sum, &left, &right);
    return sg_sum_finish(&sum);
}
