#include "expr/base.h"

#include <string.h>

void *sg_memory_allocate(const sg_host *host, size_t count, size_t item_size) {
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size)) {
        return NULL;
    }
    return host->resize(host->context, NULL, size ? size : 1);
}

void sg_memory_free(const sg_host *host, void *block) {
    if (block) {
        host->resize(host->context, block, 0);
    }
}

sg_status sg_memory_grow(const sg_host *host, void *items, uint32_t *capacity, size_t needed,
                         size_t item_size) {
    if (needed <= *capacity) {
        return SG_OK;
    }
    size_t wanted = *capacity ? 2 * (size_t)*capacity : 8;
    if (wanted < needed) {
        wanted = needed;
    }
    size_t size;
    if (wanted > UINT32_MAX || __builtin_mul_overflow(wanted, item_size, &size)) {
        return SG_NO_MEMORY;
    }
    void *block;
    memcpy((void *)&block, items, sizeof block);
    block = host->resize(host->context, block, size);
    if (!block) {
        return SG_NO_MEMORY;
    }
    memcpy(items, (void *)&block, sizeof block);
    *capacity = (uint32_t)wanted;
    return SG_OK;
}

/* The key's slot, or the empty one where it would go. */
static struct sg_map_slot *find_slot(const sg_map *map, uint32_t key) {
    uint32_t mask = map->capacity - 1;
    uint32_t index = (uint32_t)((key * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & mask;
    while (map->slots[index].key != 0 && map->slots[index].key != key) {
        index = (index + 1) & mask;
    }
    return &map->slots[index];
}

bool sg_map_get(const sg_map *map, uint32_t key, uint32_t *value) {
    if (map->count == 0) {
        return false;
    }
    const struct sg_map_slot *slot = find_slot(map, key);
    if (slot->key != 0) {
        *value = slot->value;
    }
    return slot->key != 0;
}

static sg_status enlarge_map(const sg_host *host, sg_map *map) {
    if (map->capacity > UINT32_MAX / 2) {
        return SG_NO_MEMORY;
    }
    sg_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 32};
    larger.slots = sg_memory_allocate(host, larger.capacity, sizeof *larger.slots);
    if (!larger.slots) {
        return SG_NO_MEMORY;
    }
    memset(larger.slots, 0, larger.capacity * sizeof *larger.slots);
    for (uint32_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].key != 0) {
            *find_slot(&larger, map->slots[i].key) = map->slots[i];
        }
    }
    sg_memory_free(host, map->slots);
    *map = larger;
    return SG_OK;
}

sg_status sg_map_put(const sg_host *host, sg_map *map, uint32_t key, uint32_t value) {
    uint32_t old;
    if (map->count >= map->capacity / 2 && !sg_map_get(map, key, &old)) {
        SG_TRY(enlarge_map(host, map));
    }
    struct sg_map_slot *slot = find_slot(map, key);
    map->count += slot->key == 0;
    *slot = (struct sg_map_slot){key, value};
    return SG_OK;
}

void sg_map_clear(sg_map *map) {
    if (map->count != 0) {
        memset(map->slots, 0, map->capacity * sizeof *map->slots);
        map->count = 0;
    }
}

void sg_map_free(const sg_host *host, sg_map *map) {
    sg_memory_free(host, map->slots);
    *map = (sg_map){0};
}

sg_status sg_text_append(const sg_host *host, sg_text *text, const char *string) {
    size_t length = strlen(string);
    SG_TRY(SG_RESERVE(host, text, length + 1));
    memcpy(text->items + text->count, string, length + 1);
    text->count += (uint32_t)length;
    return SG_OK;
}
