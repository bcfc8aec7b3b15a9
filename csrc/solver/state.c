#include "solver/state.h"

#include <string.h>

static const sg_note BLANK_NOTE = {.known = {.span = {-SG_INFINITY, SG_INFINITY}}};

static bool cover_handles(sg_solver *solver) {
    uint32_t missing = solver->arena->nodes.count + 64 - solver->notes.count;
    if (!sg_work_check(&solver->work, SG_RESERVE(solver->work.host, &solver->notes, missing))) {
        return false;
    }
    memset((void *)(solver->notes.items + solver->notes.count), 0, missing * sizeof(sg_note *));
    solver->notes.count += missing;
    return true;
}

sg_note *sg_state_add_note(sg_solver *solver, sg_expr e) {
    sg_note *note = NULL;
    if (e < solver->notes.count || cover_handles(solver)) {
        note = sg_pool_take(&solver->work, &solver->note_pool, sizeof *note);
        solver->notes.items[e] = note;
    }
    note = note != NULL ? note : &solver->spare_note;
    *note = BLANK_NOTE;
    return note;
}

sg_knowledge *sg_state_learn(sg_solver *solver, sg_expr e) {
    sg_note *note = sg_state_note(solver, e);
    if (solver->work.failure != SG_OK ||
        !sg_work_check(&solver->work, SG_RESERVE(solver->work.host, &solver->trail, 1))) {
        return &solver->spare_note.known;
    }
    solver->trail.items[solver->trail.count++] = (sg_trail_entry){note, note->known};
    return &note->known;
}

sg_expr sg_state_built(sg_solver *solver, sg_expr built, sg_expr fallback) {
    if (built != SG_NONE) {
        return built;
    }
    sg_status status = sg_expr_status(solver->arena, built);
    if (status == SG_NO_MEMORY || status == SG_INTERRUPTED) {
        sg_work_check(&solver->work, status);
    }
    return fallback;
}

void sg_state_gather(sg_solver *solver, sg_expr e, uint32_t walk, sg_list *symbols) {
    const sg_node *node = sg_state_node(solver, e);
    if (node->count == 0 && node->kind != SG_SYMBOL) {
        return;
    }
    sg_note *note = sg_state_note(solver, e);
    if (note->walk == walk || solver->work.failure != SG_OK) {
        return;
    }
    note->walk = walk;
    solver->work.spent++;
    if (node->kind == SG_SYMBOL) {
        sg_list_push(&solver->work, symbols, node->symbol);
    }
    for (uint32_t i = 0; i < node->count; i++) {
        sg_state_gather(solver, node->args[i], walk, symbols);
    }
}

sg_checkpoint sg_state_checkpoint(const sg_solver *solver) {
    return (sg_checkpoint){solver->trail.count, solver->facts.count, solver->uses.count,
                           solver->stated.count};
}

void sg_state_roll_back(sg_solver *solver, sg_checkpoint checkpoint) {
    while (solver->trail.count > checkpoint.trail) {
        const sg_trail_entry *entry = &solver->trail.items[--solver->trail.count];
        entry->note->known = entry->before;
    }
    while (solver->uses.count > checkpoint.uses) {
        const sg_use *use = &solver->uses.items[--solver->uses.count];
        solver->symbols.items[use->symbol].last_use = use->earlier;
    }
    while (solver->doubts.count > 0 &&
           solver->doubts.items[solver->doubts.count - 1] >= checkpoint.facts) {
        solver->doubts.count--;
    }
    solver->facts.count = checkpoint.facts;
    solver->stated.count = checkpoint.stated;
    solver->epoch++;
}

/* Gives a state to the symbols that the arena has gained since the last call. */
static sg_status cover_symbols(sg_solver *solver) {
    const sg_exprs *all = &solver->arena->symbols;
    SG_TRY(SG_RESERVE(solver->work.host, &solver->symbols, all->count - solver->symbols.count));
    while (solver->symbols.count < all->count) {
        sg_expr symbol = all->items[solver->symbols.count];
        sg_note *note = sg_state_note(solver, symbol);
        SG_TRY(solver->work.failure);
        solver->symbols.items[solver->symbols.count++] =
            (sg_symbol_state){.note = note,
                              .real = 1,
                              .is_float = sg_state_node(solver, symbol)->type == SG_TYPE_FLOAT};
    }
    return SG_OK;
}

/* Stamps and epochs are compared for equality, so old ones must go before the numbers wrap. */
static void restart_stamps(sg_solver *solver) {
    for (uint32_t e = 0; e < solver->notes.count; e++) {
        sg_note *note = solver->notes.items[e];
        if (note != NULL) {
            *note = (sg_note){.known = note->known, .in_bounded_sum = note->in_bounded_sum};
        }
    }
    for (uint32_t i = 0; i < solver->facts.count; i++) {
        solver->facts.items[i].checked_in = solver->facts.items[i].included_in = 0;
    }
    solver->examples.condition = SG_NONE;
    solver->stamp = 0;
    solver->epoch = 1;
}

sg_status sg_state_begin(sg_solver *solver) {
    sg_work *work = &solver->work;
    work->failure = SG_OK;
    work->spent = work->next_poll = 0;
    work->limit = solver->settings.budget;
    solver->rung = SG_RUNG_MEMO;
    if ((solver->stamp | solver->epoch) > INT32_MAX) {
        restart_stamps(solver);
    }
    return solver->symbols.count == solver->arena->symbols.count ? SG_OK : cover_symbols(solver);
}

sg_status sg_state_end(sg_solver *solver) {
    solver->counters.work += solver->work.spent;
    sg_pool_reset(solver->work.host, &solver->work.scratch);
    if (solver->scopes.count == 0) {
        solver->trail.count = 0;
    }
    solver->epoch += solver->work.failure != SG_OK; /* what was cached on the way may be wrong */
    return solver->work.failure;
}
