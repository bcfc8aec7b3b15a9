/* The two resources of a solver call: scratch memory and a counted budget.
 *
 * Running out of either is never unsound. What cannot be computed is left out, which only weakens
 * the constraints, and a failure stays in `failure` for the public call to report. */
#ifndef SG_SOLVER_WORK_H
#define SG_SOLVER_WORK_H

#include "expr/base.h"

#define SG_MAX_SCRATCH (64UL << 20)

/* Keeps a helper's locals out of the frames of a deep recursion. */
#define SG_OUT_OF_LINE __attribute__((noinline))

/* A bump allocator, empty when zeroed. Assigning an earlier copy releases what came after it. */
typedef struct {
    struct sg_block *block;
    size_t used, size;
    size_t earlier; /* bytes in the blocks before this one */
} sg_cursor;

typedef struct {
    struct sg_block *first;
    sg_cursor cursor;
} sg_pool;

struct sg_block {
    struct sg_block *next;
    size_t size;
    _Alignas(16) char bytes[];
};

typedef struct {
    const sg_host *host;
    sg_pool scratch;
    uint64_t spent, limit, next_poll;
    sg_status failure;
} sg_work;

/* Moves on to a block with room for `size` bytes. */
bool sg_pool_advance(sg_work *work, sg_pool *pool, size_t size);
/* Releases everything, and frees all blocks but the first. */
void sg_pool_reset(const sg_host *host, sg_pool *pool);
void sg_pool_free(const sg_host *host, sg_pool *pool);

static inline void *sg_pool_take(sg_work *work, sg_pool *pool, size_t size) {
    size = (size + 15) & ~(size_t)15;
    if (pool->cursor.used + size >= pool->cursor.size && !sg_pool_advance(work, pool, size)) {
        return NULL;
    }
    void *start = pool->cursor.block->bytes + pool->cursor.used;
    pool->cursor.used += size;
    return start;
}

/* Scratch room for `count` items. Filling it counts as work. */
static inline void *sg_work_take(sg_work *work, size_t count, size_t item_size) {
    work->spent += 1 + count * item_size / 32;
    return sg_pool_take(work, &work->scratch, count * item_size);
}

void *sg_work_take_zeroed(sg_work *work, size_t count, size_t item_size);

/* Numbers in scratch memory, empty when zeroed. A list must not grow inside a later mark. */
typedef struct {
    uint32_t *items;
    uint32_t count, capacity;
} sg_list;

void sg_list_push(sg_work *work, sg_list *list, uint32_t item);

static inline sg_cursor sg_work_mark(const sg_work *work) {
    return work->scratch.cursor;
}

static inline void sg_work_release(sg_work *work, sg_cursor mark) {
    work->scratch.cursor = mark;
}

/* Keeps the first failure. True if `status` is none. */
static inline bool sg_work_check(sg_work *work, sg_status status) {
    if (status != SG_OK && work->failure == SG_OK) {
        work->failure = status;
    }
    return status == SG_OK;
}

void sg_work_poll(sg_work *work);

/* False once the budget is gone or the call has failed, and while too much scratch is in use. */
static inline bool sg_work_spend(sg_work *work, uint64_t units) {
    work->spent += units;
    if (work->spent >= work->next_poll) {
        sg_work_poll(work);
    }
    return work->spent < work->limit && work->failure == SG_OK &&
           work->scratch.cursor.earlier < SG_MAX_SCRATCH;
}

/* Lowers the limit, if need be, to `units` from now. */
static inline void sg_work_allow(sg_work *work, uint64_t units) {
    if (work->spent + units < work->limit) {
        work->limit = work->spent + units;
    }
}

/* Allows one part in `parts` of what is left, and returns the limit to put back afterwards. */
static inline uint64_t sg_work_share(sg_work *work, uint64_t parts) {
    uint64_t limit = work->limit;
    if (work->spent < limit) {
        work->limit = work->spent + (limit - work->spent) / parts;
    }
    return limit;
}

#endif
