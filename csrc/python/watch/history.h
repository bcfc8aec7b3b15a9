/* What a watch keeps of every step, in a fixed amount of memory for each axis. */
#ifndef SG_PYTHON_WATCH_HISTORY_H
#define SG_PYTHON_WATCH_HISTORY_H

#include "python/module.h"

enum { SG_HISTORY_SPANS = 128, SG_HISTORY_MAX_COLUMNS = 4096, SG_SEEN_SLOTS = 2048 };

/* The least and greatest value over a span of steps; low > high if it had none. */
typedef struct {
    int64_t low, high;
} sg_span;

/* Span i covers the steps from i << shift, counted from 0. Pairs of spans merge as steps run out.
 * Zero it to begin. */
typedef struct {
    sg_span (*columns)[SG_HISTORY_SPANS];
    uint32_t column_count;
    unsigned shift;
} sg_history;

/* Makes sure of `count` columns. 0, or -1 with an exception. */
int sg_history_reserve(sg_history *history, Py_ssize_t count);
void sg_history_coarsen(sg_history *history);
void sg_history_free(sg_history *history);

/* (steps per span, a list for each column of (low, high) or None). */
PyObject *sg_history_to_python(const sg_history *history, uint64_t steps);

static inline uint64_t sg_history_span_of(sg_history *history, uint64_t step) {
    while (step >> history->shift >= SG_HISTORY_SPANS) {
        sg_history_coarsen(history);
    }
    return step >> history->shift;
}

static inline void sg_span_widen(sg_span *span, int64_t value) {
    /* Seldom true, and cheaper to test than to store. */
    if (value < span->low || value > span->high) {
        *span = (sg_span){Py_MIN(span->low, value), Py_MAX(span->high, value)};
    }
}

/* A set of hashes. Once half full it claims to hold every hash. Zero it to begin. */
typedef struct {
    uint32_t count;
    uint64_t slots[SG_SEEN_SLOTS];
} sg_seen;

static inline bool sg_seen_is_full(const sg_seen *seen) {
    return seen->count >= SG_SEEN_SLOTS / 2;
}

/* The empty slot where `hash` belongs; NULL if the set holds it. `hash` must not be 0. */
static inline uint64_t *sg_seen_vacancy(sg_seen *seen, uint64_t hash) {
    for (uint64_t i = hash >> 40U; !sg_seen_is_full(seen); i++) {
        uint64_t *slot = &seen->slots[i % SG_SEEN_SLOTS];
        if (*slot == hash || *slot == 0) {
            return *slot == 0 ? slot : NULL;
        }
    }
    return NULL;
}

/* Whether it was new. */
bool sg_seen_add(sg_seen *seen, uint64_t hash);

#endif
