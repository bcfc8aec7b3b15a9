/* Adding to a long sum, as Python's `sum` does over and over, without interning every prefix.
 *
 * A pending SymInt is the first `pending_count` addends of a list that it shares with the SymInts
 * it grew from. The list is added up when the value is needed, or before the later addends could
 * have cancelled every term. So the work is linear in all, and a pending sum is never a constant.
 */
#include "python/symbolic.h"

enum { SHORTEST_PENDING = 16 };

typedef struct {
    sg_expr expr;
    int sign;
} addend;

struct sg_pending_sum {
    size_t references;
    uint32_t terms_to_spare; /* at least this many have not cancelled */
    sg_expr newest;          /* no addend has a later monomial */
    SG_VECTOR(addend) addends;
};

void sg_sym_drop_sum(sg_sym_object *sym) {
    struct sg_pending_sum *pending = sym->pending;
    sym->pending = NULL;
    if (pending && --pending->references == 0) {
        sg_memory_free(&sym->env->host, pending->addends.items);
        sg_memory_free(&sym->env->host, pending);
    }
}

sg_status sg_sym_finish_sum(sg_sym_object *sym) {
    sg_arena *arena = &sym->env->core.arena;
    sg_sum sum;
    sg_sum_init(&sum, arena);
    sg_sum_reserve(&sum, sym->pending->terms_to_spare);
    for (uint32_t i = 0; i < sym->pending_count; i++) {
        addend next = sym->pending->addends.items[i];
        sg_sum_add(&sum, next.sign, next.expr);
    }
    sym->expr = sg_sum_finish(&sum);
    SG_TRY(sg_expr_status(arena, sym->expr));
    sg_sym_drop_sum(sym);
    return SG_OK;
}

static uint32_t cost_of(const sg_arena *arena, sg_expr e) {
    uint32_t terms = sg_expr_poly(arena, e).count;
    return terms ? terms : 1;
}

static sg_expr last_monomial(const sg_arena *arena, sg_expr e) {
    sg_poly poly = sg_expr_poly(arena, e);
    return poly.count ? poly.monomials[poly.count - 1] : SG_NONE;
}

/* Terms that are newer than all before them cancel nothing. */
static void count_terms(const sg_arena *arena, struct sg_pending_sum *pending, sg_expr e) {
    sg_poly poly = sg_expr_poly(arena, e);
    if (poly.count > 0 && poly.monomials[0] > pending->newest) {
        pending->terms_to_spare += poly.count;
    } else {
        pending->terms_to_spare -= cost_of(arena, e);
    }
    pending->newest = Py_MAX(pending->newest, last_monomial(arena, e));
}

/* Makes `total` the pending sum of `a` and one more addend, if that is allowed; else a plain sum.
 */
static sg_status extend(sg_sym_object *total, sg_sym_object *a, addend next) {
    sg_arena *arena = &a->env->core.arena;
    uint32_t cost = cost_of(arena, next.expr);
    if (a->pending &&
        (a->pending_count != a->pending->addends.count || a->pending->terms_to_spare <= cost ||
         a->pending->terms_to_spare > SG_MAX_TERMS)) {
        SG_TRY(sg_sym_finish_sum(a));
    }
    if (a->pending) {
        total->pending = a->pending;
        total->pending->references++;
    } else if (cost_of(arena, a->expr) <= cost) {
        total->expr = sg_expr_add(arena, a->expr, sg_expr_affine(arena, next.sign, next.expr, 0));
        return sg_expr_status(arena, total->expr);
    } else {
        total->pending = sg_memory_allocate(arena->host, 1, sizeof *total->pending);
        SG_TRY(total->pending ? SG_OK : SG_NO_MEMORY);
        *total->pending = (struct sg_pending_sum){.references = 1};
        count_terms(arena, total->pending, a->expr);
        SG_TRY(SG_PUSH(arena->host, &total->pending->addends, (addend){a->expr, 1}));
    }
    SG_TRY(SG_PUSH(arena->host, &total->pending->addends, next));
    count_terms(arena, total->pending, next.expr);
    total->pending_count = total->pending->addends.count;
    return SG_OK;
}

PyObject *sg_sym_add(sg_sym_object *a, int sign, sg_expr b) {
    sg_env_object *env = a->env;
    sg_arena *arena = &env->core.arena;
    if (!a->pending && cost_of(arena, a->expr) < SHORTEST_PENDING) {
        return sg_sym_wrap(env, (sign > 0 ? sg_expr_add : sg_expr_sub)(arena, a->expr, b));
    }
    sg_sym_object *total = sg_sym_new(env, SG_TYPE_INT, SG_NONE);
    if (!total) {
        return NULL;
    }
    sg_status status = extend(total, a, (addend){b, sign});
    if (status == SG_OK && total->pending) {
        return (PyObject *)total;
    }
    sg_expr e = total->expr;
    Py_DECREF(total);
    return status == SG_OK ? sg_sym_wrap(env, e) : sg_shape_env_raise(env, status);
}
