#include "solver/engine/shadow.h"

typedef enum { PASSED_OVER, CANDIDATE, CHOSEN } standing;

/* How a variable occurs. A row is "steep" in it if its coefficient is not 1 or -1. */
typedef struct {
    uint32_t rows, only_lower, only_upper;
    uint32_t steep_lower, steep_upper;
    uint32_t steep_wide; /* steep rows whose span always holds a multiple of the coefficient */
    uint32_t filled;
    bool in_product;
    uint8_t standing;
    sg_row *bucket;
} usage;

static void count_term(usage *use, sg_span span, sg_int coefficient) {
    bool lower = coefficient > 0 ? sg_span_has_low(span) : sg_span_has_high(span);
    bool upper = coefficient > 0 ? sg_span_has_high(span) : sg_span_has_low(span);
    use->rows++;
    use->only_lower += !upper;
    use->only_upper += !lower;
    if (coefficient != 1 && coefficient != -1) {
        use->steep_lower += lower;
        use->steep_upper += upper;
        use->steep_wide += lower && upper && sg_span_width(span) >= sg_int_abs(coefficient) - 1;
    }
}

static usage *count_usage(const sg_problem *problem, const sg_system *system) {
    usage *uses = sg_work_take_zeroed(problem->work, problem->size, sizeof *uses);
    for (uint32_t i = 0; uses != NULL && i < system->count; i++) {
        const sg_form *p = system->rows[i].form;
        problem->work->spent += p->count;
        for (const sg_form_term *term = p->terms; term < p->terms + p->count; term++) {
            if (!sg_monomial_is_product(term->monomial)) {
                count_term(&uses[term->monomial], system->rows[i].span, term->coefficient);
                continue;
            }
            for (sg_monomial m = term->monomial; m != 0; m = sg_monomial_rest(m)) {
                uses[sg_monomial_first(m)].in_product = true;
            }
        }
    }
    return uses;
}

static bool is_exact(const usage *use) {
    return use->steep_lower == 0 || use->steep_upper == 0 ||
           (use->steep_lower == 1 && use->steep_upper == 1 && use->steep_wide == 1);
}

static int64_t pairs(int64_t count) {
    return count * (count - 1) / 2;
}

static int64_t growth(const usage *use) {
    return pairs(use->rows) - pairs(use->only_lower) - pairs(use->only_upper) - use->rows;
}

/* Adds the row in which `variable` cancels between `a` and `b`. */
static void cancel(sg_work *work, sg_system *system, const sg_row *a, const sg_row *b,
                   uint32_t variable, sg_shadow shadow) {
    sg_int in_a = sg_form_coefficient(a->form, variable);
    sg_int in_b = sg_form_coefficient(b->form, variable);
    if (shadow == SG_REAL_SHADOW && sg_int_abs(in_a) != 1 && sg_int_abs(in_b) != 1) {
        sg_int common = sg_int_gcd(in_a, in_b);
        in_a = sg_int_floordiv(in_a, common);
        in_b = sg_int_floordiv(in_b, common);
    }
    sg_span span = sg_span_add(sg_span_scale(a->span, in_b), sg_span_scale(b->span, -in_a));
    if (shadow == SG_DARK_SHADOW) {
        sg_int margin = sg_saturating_mul(sg_int_abs(in_a) - 1, sg_int_abs(in_b) - 1);
        span = sg_span_add(span, (sg_span){margin, -margin});
    }
    if (sg_span_has_low(span) || sg_span_has_high(span)) {
        sg_system_add(work, system, sg_form_combine(work, in_b, a->form, -in_a, b->form), span,
                      a->reasons | b->reasons);
    }
}

/* `rows` are those with the variable, already taken out of the system. */
static void project(sg_work *work, sg_system *system, const sg_row *rows, uint32_t count,
                    uint32_t variable, sg_shadow shadow) {
    sg_system_note_step(work, system,
                        (sg_step){.variable = variable, .rows = rows, .count = count});
    for (uint32_t i = 0; i < count && sg_work_spend(work, 2 * (uint64_t)i); i++) {
        /* Only the dark shadow asks that a row's own two ends be far enough apart. */
        for (uint32_t j = 0; j < i + (shadow == SG_DARK_SHADOW); j++) {
            cancel(work, system, &rows[i], &rows[j], variable, shadow);
        }
    }
}

void sg_shadow_project(sg_work *work, sg_system *system, uint32_t variable, sg_shadow shadow) {
    sg_system taken = {0};
    uint32_t count = system->count;
    system->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (sg_form_coefficient(system->rows[i].form, variable) != 0) {
            sg_system_add_row(work, &taken, &system->rows[i]);
        } else {
            system->rows[system->count++] = system->rows[i];
        }
    }
    project(work, system, taken.rows, taken.count, variable, shadow);
}

static usage *chosen_in(const sg_form *p, usage *uses, standing wanted) {
    for (uint32_t i = 0; i < p->count && !sg_monomial_is_product(p->terms[i].monomial); i++) {
        if (uses[p->terms[i].monomial].standing == wanted) {
            return &uses[p->terms[i].monomial];
        }
    }
    return NULL;
}

/* Chooses candidates that share no row, so that a long chain halves in one pass. */
static void choose_apart(const sg_system *system, usage *uses) {
    for (uint32_t i = 0; i < system->count; i++) {
        const sg_form *p = system->rows[i].form;
        usage *owner = chosen_in(p, uses, CHOSEN);
        owner = owner != NULL ? owner : chosen_in(p, uses, CANDIDATE);
        for (uint32_t j = 0; j < p->count && !sg_monomial_is_product(p->terms[j].monomial); j++) {
            usage *use = &uses[p->terms[j].monomial];
            use->standing = use == owner ? CHOSEN : PASSED_OVER;
        }
    }
}

static void project_chosen(sg_problem *problem, sg_system *system, usage *uses) {
    uint32_t count = system->count;
    system->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        usage *owner = chosen_in(system->rows[i].form, uses, CHOSEN);
        if (owner == NULL) {
            system->rows[system->count++] = system->rows[i];
            continue;
        }
        if (owner->bucket == NULL) {
            owner->bucket = sg_work_take(problem->work, owner->rows, sizeof(sg_row));
        }
        if (owner->bucket != NULL) {
            owner->bucket[owner->filled++] = system->rows[i];
        }
    }
    for (uint32_t v = 1; v < problem->size; v++) {
        if (uses[v].bucket != NULL) {
            project(problem->work, system, uses[v].bucket, uses[v].filled, v, SG_REAL_SHADOW);
        }
    }
}

bool sg_shadow_project_exactly(sg_problem *problem, sg_system *system, int64_t max_growth,
                               uint32_t *inexact) {
    usage *uses = count_usage(problem, system);
    uint32_t exact = 0;
    *inexact = 0;
    for (uint32_t v = 1; uses != NULL && v < problem->size; v++) {
        if (uses[v].rows == 0 || uses[v].in_product) {
            continue;
        }
        uint32_t *best = is_exact(&uses[v]) ? &exact : inexact;
        if (*best == 0 || growth(&uses[v]) <= growth(&uses[*best])) {
            *best = v;
        }
        uses[v].standing = best == &exact && growth(&uses[v]) <= 0 ? CANDIDATE : PASSED_OVER;
    }
    if (exact == 0 || growth(&uses[exact]) > max_growth) {
        return false;
    }
    uses[exact].standing = CHOSEN;
    choose_apart(system, uses);
    project_chosen(problem, system, uses);
    return true;
}
