#include "solver/engine/system.h"

#include <string.h>

static void reallocate(sg_work *work, sg_system *system, uint32_t capacity) {
    sg_row *rows = sg_work_take(work, capacity, sizeof *rows);
    if (rows == NULL) {
        *system = (sg_system){.steps = system->steps};
        return;
    }
    if (system->count > 0) {
        memcpy(rows, system->rows, system->count * sizeof *rows);
    }
    system->rows = rows;
    system->capacity = capacity;
}

void sg_system_add_row(sg_work *work, sg_system *system, const sg_row *row) {
    if (row->form == NULL || (!sg_span_has_low(row->span) && !sg_span_has_high(row->span))) {
        return;
    }
    if (system->count == system->capacity) {
        reallocate(work, system, 2 * system->count + 8);
    }
    if (system->count < system->capacity) {
        system->rows[system->count++] = *row;
    }
}

sg_system sg_system_copy(sg_work *work, const sg_system *system) {
    sg_system copy = {.rows = system->rows, .count = system->count};
    reallocate(work, &copy, system->count + 4);
    return copy;
}

bool sg_system_is_linear(const sg_system *system) {
    for (uint32_t i = 0; i < system->count; i++) {
        if (!sg_form_is_linear(system->rows[i].form)) {
            return false;
        }
    }
    return true;
}

static uint32_t hash_terms(const sg_form *p) {
    uint64_t hash = 0;
    for (uint32_t i = 0; i < p->count; i++) {
        uint64_t mixed = (uint64_t)p->terms[i].monomial + ((uint64_t)p->terms[i].coefficient << 20);
        hash = (hash + mixed + (hash >> 29)) * 0x9E3779B97F4A7C15U;
    }
    return (uint32_t)(hash >> 32) | 1U << 31;
}

/* Dividing by the common factor rounds the span inward: this is where integers gain on reals. */
static void tidy_row(sg_work *work, sg_row *row) {
    const sg_form *p = row->form;
    if (p->constant != 0) {
        row->span = sg_span_shift(row->span, -p->constant);
    }
    if (p->count == 0) {
        row->span = sg_span_meet(row->span, sg_span_point(0));
        row->form = NULL;
        return;
    }
    sg_int divisor = p->terms[0].coefficient < 0 ? -sg_form_content(p) : sg_form_content(p);
    if (divisor != 1 || p->constant != 0) {
        row->span = sg_span_unscale(row->span, divisor);
        row->form = sg_form_reduce(work, p, divisor);
    }
    row->hash = row->form == NULL ? 0 : hash_terms(row->form);
}

static bool same_form(const sg_row *a, const sg_row *b) {
    return a->hash == b->hash && a->form->count == b->form->count &&
           memcmp(a->form->terms, b->form->terms, a->form->count * sizeof(sg_form_term)) == 0;
}

static void merge(sg_row *kept, const sg_row *other) {
    if (!sg_span_within(kept->span, other->span)) {
        bool replaces = sg_span_within(other->span, kept->span);
        kept->reasons = other->reasons | (replaces ? 0 : kept->reasons);
        kept->span = sg_span_meet(kept->span, other->span);
    }
}

/* Merges `row` into the kept row with its form, or keeps it. `slots` hold row numbers from 1. */
static const sg_row *keep(sg_system *system, uint32_t *slots, uint32_t mask, const sg_row *row) {
    uint32_t slot = row->hash & mask;
    for (; slots[slot] != 0; slot = (slot + 1) & mask) {
        sg_row *kept = &system->rows[slots[slot] - 1];
        if (same_form(kept, row)) {
            merge(kept, row);
            return kept;
        }
    }
    sg_row *kept = &system->rows[system->count++];
    if (kept != row) {
        *kept = *row;
    }
    slots[slot] = system->count;
    return kept;
}

bool sg_system_tidy(sg_problem *problem, sg_system *system) {
    uint32_t count = system->count;
    uint32_t size = 8;
    while (size < 2 * count) {
        size *= 2;
    }
    uint32_t *slots = sg_work_take_zeroed(problem->work, size, sizeof *slots);
    problem->work->spent += count;
    system->count = 0;
    for (uint32_t i = 0; slots != NULL && i < count; i++) {
        sg_row *row = &system->rows[i];
        if (row->hash == 0 && row->form != NULL) {
            tidy_row(problem->work, row);
        }
        const sg_row *kept = row->form == NULL ? row : keep(system, slots, size - 1, row);
        if (sg_span_is_empty(kept->span)) {
            problem->conflict = kept->reasons;
            return false;
        }
    }
    return true;
}

void sg_system_note_step(sg_work *work, sg_system *system, sg_step step) {
    sg_step *noted = sg_work_take(work, 1, sizeof *noted);
    if (noted != NULL) {
        step.earlier = system->steps;
        *noted = step;
        system->steps = noted;
    }
}

void sg_system_substitute(sg_work *work, sg_system *system, uint32_t variable,
                          const sg_form *replacement, sg_reasons reasons) {
    if (replacement == NULL) {
        return;
    }
    sg_system_note_step(work, system, (sg_step){.variable = variable, .replacement = replacement});
    uint32_t count = system->count;
    system->count = 0;
    for (uint32_t i = 0; i < count && sg_work_spend(work, 1); i++) {
        sg_row row = system->rows[i];
        const sg_form *form = sg_form_substitute(work, row.form, variable, replacement);
        if (form != row.form) {
            row = (sg_row){.span = row.span, .form = form, .reasons = row.reasons | reasons};
        }
        if (form != NULL) {
            system->rows[system->count++] = row;
        }
    }
}

/* Gives a projected variable the value nearest to zero that its rows allow. */
static bool choose_value(const sg_step *step, sg_int *values) {
    sg_span allowed = SG_ALL_INTEGERS;
    values[step->variable] = 0;
    for (uint32_t i = 0; i < step->count; i++) {
        const sg_row *row = &step->rows[i];
        sg_int others;
        if (!sg_form_evaluate(row->form, values, &others)) {
            return false;
        }
        sg_int coefficient = sg_form_coefficient(row->form, step->variable);
        allowed =
            sg_span_meet(allowed, sg_span_unscale(sg_span_shift(row->span, -others), coefficient));
    }
    values[step->variable] = sg_span_clamp(allowed, 0);
    return !sg_span_is_empty(allowed);
}

static bool unwind(sg_problem *problem, const sg_system *system) {
    for (const sg_step *step = system->steps; step != NULL; step = step->earlier) {
        problem->work->spent += 2 + 2 * (uint64_t)step->count;
        sg_int value;
        if (step->replacement == NULL) {
            if (!choose_value(step, problem->values)) {
                return false;
            }
        } else if (sg_form_evaluate(step->replacement, problem->values, &value)) {
            problem->values[step->variable] = value;
        } else {
            return false;
        }
    }
    return true;
}

sg_outcome sg_system_conclude(sg_problem *problem, const sg_system *system, sg_outcome outcome) {
    /* Past the budget rows may have been lost, and the values mean nothing. */
    if (outcome == SG_SOLVABLE && !(sg_work_spend(problem->work, 1) && unwind(problem, system))) {
        return SG_UNDECIDED;
    }
    return outcome;
}
