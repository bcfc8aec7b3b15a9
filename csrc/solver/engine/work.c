#include "solver/engine/work.h"

#include <string.h>

enum { FIRST_BLOCK_SIZE = 16384, LARGEST_REGULAR_BLOCK = 1 << 22, POLL_INTERVAL = 1 << 16 };

static size_t next_block_size(const sg_pool *pool, size_t needed) {
    size_t size = pool->cursor.block == NULL ? FIRST_BLOCK_SIZE : 2 * pool->cursor.size;
    if (size > LARGEST_REGULAR_BLOCK) {
        size = LARGEST_REGULAR_BLOCK;
    }
    return size > needed ? size : needed + 16;
}

bool sg_pool_advance(sg_work *work, sg_pool *pool, size_t size) {
    struct sg_block **link = pool->cursor.block == NULL ? &pool->first : &pool->cursor.block->next;
    while (*link != NULL && (*link)->size <= size) {
        struct sg_block *too_small = *link;
        *link = too_small->next;
        sg_memory_free(work->host, too_small);
    }
    if (*link == NULL) {
        size_t room = next_block_size(pool, size);
        struct sg_block *block = sg_memory_allocate(work->host, 1, sizeof *block + room);
        if (block == NULL) {
            return sg_work_check(work, SG_NO_MEMORY);
        }
        block->next = NULL;
        block->size = room;
        *link = block;
    }
    pool->cursor = (sg_cursor){
        .block = *link, .size = (*link)->size, .earlier = pool->cursor.earlier + pool->cursor.size};
    return true;
}

static void free_blocks(const sg_host *host, struct sg_block **link) {
    while (*link != NULL) {
        struct sg_block *block = *link;
        *link = block->next;
        sg_memory_free(host, block);
    }
}

void sg_pool_reset(const sg_host *host, sg_pool *pool) {
    if (pool->first != NULL) {
        free_blocks(host, &pool->first->next);
        pool->cursor = (sg_cursor){.block = pool->first, .size = pool->first->size};
    }
}

void sg_pool_free(const sg_host *host, sg_pool *pool) {
    free_blocks(host, &pool->first);
    *pool = (sg_pool){0};
}

void *sg_work_take_zeroed(sg_work *work, size_t count, size_t item_size) {
    void *items = sg_work_take(work, count, item_size);
    return items == NULL ? NULL : memset(items, 0, count * item_size);
}

void sg_list_push(sg_work *work, sg_list *list, uint32_t item) {
    if (list->count == list->capacity) {
        uint32_t capacity = 2 * list->count + 16;
        uint32_t *items = sg_work_take(work, capacity, sizeof *items);
        if (items == NULL) {
            return;
        }
        if (list->count > 0) {
            memcpy(items, list->items, list->count * sizeof *items);
        }
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = item;
}

void sg_work_poll(sg_work *work) {
    bool is_first = work->next_poll == 0;
    work->next_poll = work->spent + POLL_INTERVAL;
    if (!is_first && work->failure == SG_OK && work->host->interrupted(work->host->context)) {
        work->failure = SG_INTERRUPTED;
    }
}
