/* Node storage and interning. Nodes lie in chunks that never move; an open-addressed table, at
 * most half full, finds a node by its content. */
#include "expr/intern.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CHUNK = 4096, LARGEST_CHUNK = 1 << 20, FIRST_TABLE = 128, LONGEST_FLATTENED = 64 };

struct sg_chunk {
    struct sg_chunk *previous;
    sg_int data[];
};

struct sg_intern_slot {
    uint32_t hash;
    sg_expr expr;
};

static const sg_node BUILT_IN[] = {
    [SG_NONE] = {.kind = SG_BOOL, .type = SG_TYPE_BOOL, .self = SG_NONE},
    [SG_FALSE] = {.kind = SG_BOOL, .type = SG_TYPE_BOOL, .self = SG_FALSE},
    [SG_TRUE] = {.kind = SG_BOOL, .type = SG_TYPE_BOOL, .self = SG_TRUE},
    [SG_ZERO] = {.kind = SG_POLY, .type = SG_TYPE_INT, .self = SG_ZERO, .constant = 0},
    [SG_ONE] = {.kind = SG_POLY, .type = SG_TYPE_INT, .self = SG_ONE, .constant = 1},
};

sg_status sg_arena_init(sg_arena *arena, const sg_host *host) {
    *arena = (sg_arena){.host = host};
    SG_TRY(sg_memory_grow(host, (void *)&arena->nodes.items, &arena->nodes.capacity,
                          FIRST_TABLE / 2, sizeof(const sg_node *)));
    for (sg_expr e = SG_NONE; e <= SG_ONE; e++) {
        arena->nodes.items[arena->nodes.count++] = &BUILT_IN[e];
    }
    return SG_OK;
}

void sg_arena_free(sg_arena *arena) {
    const sg_host *host = arena->host;
    while (arena->chunk) {
        struct sg_chunk *previous = arena->chunk->previous;
        sg_memory_free(host, arena->chunk);
        arena->chunk = previous;
    }
    sg_memory_free(host, (void *)arena->nodes.items);
    sg_memory_free(host, arena->symbols.items);
    sg_memory_free(host, arena->table);
    sg_map_free(host, &arena->negations);
    *arena = (sg_arena){.host = host};
}

static sg_status carve(sg_arena *arena, size_t size, void **block) {
    size = (size + sizeof(sg_int) - 1) / sizeof(sg_int) * sizeof(sg_int);
    if (!arena->chunk || arena->chunk_used + size > arena->chunk_size) {
        size_t wanted = arena->total_size < FIRST_CHUNK ? FIRST_CHUNK : arena->total_size;
        wanted = wanted > LARGEST_CHUNK ? LARGEST_CHUNK : wanted;
        wanted = wanted < size ? size : wanted;
        if (arena->total_size + wanted > SG_MAX_ARENA) {
            return SG_TOO_LARGE;
        }
        struct sg_chunk *chunk = sg_memory_allocate(arena->host, 1, sizeof *chunk + wanted);
        if (!chunk) {
            return SG_NO_MEMORY;
        }
        chunk->previous = arena->chunk;
        arena->chunk = chunk;
        arena->chunk_used = 0;
        arena->chunk_size = wanted;
        arena->total_size += wanted;
    }
    *block = (char *)arena->chunk->data + arena->chunk_used;
    arena->chunk_used += size;
    return SG_OK;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ (hash >> 32);
}

static uint64_t mix_int(uint64_t hash, sg_int value) {
    return mix(hash, (uint64_t)value + UINT64_C(0xC2B2AE3D27D4EB4F) * (uint64_t)(value >> 64));
}

static uint32_t hash_node(const sg_node *node) {
    uint64_t hash = mix_int(mix(node->kind, (uint64_t)node->op << 8), node->constant);
    for (uint32_t i = 0; i < node->count; i++) {
        hash = mix(hash, node->args[i]);
        if (node->coefficients) {
            hash = mix_int(hash, node->coefficients[i]);
        }
    }
    return (uint32_t)hash;
}

static bool same_node(const sg_node *a, const sg_node *b) {
    if (a->kind != b->kind || a->op != b->op || a->count != b->count ||
        a->constant != b->constant) {
        return false;
    }
    for (uint32_t i = 0; i < a->count; i++) {
        if (a->args[i] != b->args[i] ||
            (a->coefficients && a->coefficients[i] != b->coefficients[i])) {
            return false;
        }
    }
    return true;
}

static sg_status enlarge_table(sg_arena *arena) {
    uint32_t size = arena->table_size ? 4 * arena->table_size : FIRST_TABLE;
    struct sg_intern_slot *table = sg_memory_allocate(arena->host, size, sizeof *table);
    if (!table) {
        return SG_NO_MEMORY;
    }
    memset(table, 0, size * sizeof *table);
    for (uint32_t i = 0; i < arena->table_size; i++) {
        if (arena->table[i].expr != SG_NONE) {
            uint32_t index = arena->table[i].hash & (size - 1);
            while (table[index].expr != SG_NONE) {
                index = (index + 1) & (size - 1);
            }
            table[index] = arena->table[i];
        }
    }
    sg_memory_free(arena->host, arena->table);
    arena->table = table;
    arena->table_size = size;
    return SG_OK;
}

/* Copies `key` into the arena, under the next handle. */
static sg_status store(sg_arena *arena, const sg_node *key) {
    sg_node node = *key;
    for (uint32_t i = 0; i < key->count; i++) {
        const sg_node *arg = sg_expr_node(arena, key->args[i]);
        node.flags |= arg->flags;
        node.depth = arg->depth < node.depth ? node.depth : arg->depth + 1;
    }
    if (node.depth > SG_MAX_DEPTH) {
        return SG_TOO_DEEP;
    }
    if (node.count > SG_MAX_TERMS) {
        return SG_TOO_LARGE;
    }
    size_t coefficient_bytes = key->coefficients ? key->count * sizeof(sg_int) : 0;
    size_t arg_bytes = key->count * sizeof(sg_expr);
    void *block;
    SG_TRY(SG_RESERVE(arena->host, &arena->nodes, 1));
    SG_TRY(carve(arena, sizeof node + coefficient_bytes + arg_bytes, &block));
    sg_node *stored = block;
    char *tail = (char *)(stored + 1);
    node.coefficients =
        coefficient_bytes ? memcpy(tail, key->coefficients, coefficient_bytes) : NULL;
    node.args = arg_bytes ? memcpy(tail + coefficient_bytes, key->args, arg_bytes) : NULL;
    node.self = arena->nodes.count;
    *stored = node;
    arena->depth = node.depth > arena->depth ? node.depth : arena->depth;
    arena->nodes.items[arena->nodes.count++] = stored;
    return SG_OK;
}

sg_expr sg_arena_intern(sg_arena *arena, const sg_node *key) {
    if (arena->nodes.count - arena->symbols.count >= arena->table_size / 2 &&
        enlarge_table(arena) != SG_OK) {
        return sg_expr_fail(arena, SG_NO_MEMORY);
    }
    uint32_t hash = hash_node(key);
    uint32_t mask = arena->table_size - 1;
    uint32_t index = hash & mask;
    for (; arena->table[index].expr != SG_NONE; index = (index + 1) & mask) {
        struct sg_intern_slot slot = arena->table[index];
        if (slot.hash == hash && same_node(sg_expr_node(arena, slot.expr), key)) {
            return slot.expr;
        }
    }
    sg_status status = store(arena, key);
    if (status != SG_OK) {
        return sg_expr_fail(arena, status);
    }
    arena->table[index] = (struct sg_intern_slot){hash, arena->nodes.count - 1};
    return arena->nodes.count - 1;
}

sg_expr sg_expr_symbol(sg_arena *arena, sg_type type, unsigned flags) {
    sg_node key = {.kind = SG_SYMBOL, .type = type, .constant = 0};
    key.flags = flags | (type == SG_TYPE_FLOAT ? SG_HAS_OPAQUE : 0);
    key.symbol = arena->symbols.count;
    sg_status status = SG_RESERVE(arena->host, &arena->symbols, 1);
    if (status == SG_OK) {
        status = store(arena, &key); /* never looked up by content */
    }
    if (status != SG_OK) {
        return sg_expr_fail(arena, status);
    }
    arena->symbols.items[arena->symbols.count++] = arena->nodes.count - 1;
    return arena->nodes.count - 1;
}

sg_expr sg_expr_int(sg_arena *arena, sg_int value) {
    if (value == 0 || value == 1) {
        return value ? SG_ONE : SG_ZERO;
    }
    return sg_arena_intern(arena, &(sg_node){.kind = SG_POLY, .constant = value});
}

sg_expr sg_expr_constant(sg_arena *arena, sg_value value) {
    if (value.type == SG_TYPE_INT) {
        return sg_expr_int(arena, value.integer);
    }
    if (value.type == SG_TYPE_BOOL) {
        return value.integer ? SG_TRUE : SG_FALSE;
    }
    sg_node key = {.kind = SG_REAL, .type = SG_TYPE_FLOAT, .flags = SG_HAS_OPAQUE, .constant = 0};
    key.real = value.real;
    return sg_arena_intern(arena, &key);
}

bool sg_expr_as_int(const sg_arena *arena, sg_expr e, sg_int *value) {
    const sg_node *node = sg_expr_node(arena, e);
    if (node->kind != SG_POLY || node->count != 0) {
        return false;
    }
    *value = node->constant;
    return true;
}

bool sg_expr_as_value(const sg_arena *arena, sg_expr e, sg_value *value) {
    const sg_node *node = sg_expr_node(arena, e);
    if (node->count != 0 || node->kind == SG_SYMBOL || e == SG_NONE) {
        return false;
    }
    *value = node->kind == SG_POLY   ? sg_value_int(node->constant)
             : node->kind == SG_REAL ? sg_value_float(node->real)
                                     : sg_value_bool(e == SG_TRUE);
    return true;
}

static int compare_handles(const void *a, const void *b) {
    sg_expr left = *(const sg_expr *)a;
    sg_expr right = *(const sg_expr *)b;
    return (left > right) - (left < right);
}

uint32_t sg_exprs_sort_unique(sg_expr *items, uint32_t count) {
    if (count < 2) {
        return count;
    }
    qsort(items, count, sizeof *items, compare_handles);
    uint32_t kept = 1;
    for (uint32_t i = 1; i < count; i++) {
        if (items[i] != items[kept - 1]) {
            items[kept++] = items[i];
        }
    }
    return kept;
}

sg_status sg_exprs_flatten(sg_arena *arena, sg_kind kind, const sg_expr *args, uint32_t count,
                           sg_exprs *flat) {
    for (uint32_t i = 0; i < count; i++) {
        SG_TRY(sg_expr_status(arena, args[i]));
        const sg_node *node = sg_expr_node(arena, args[i]);
        bool open = node->kind == kind && node->count <= LONGEST_FLATTENED;
        uint32_t added = open ? node->count : 1;
        SG_TRY(SG_RESERVE(arena->host, flat, added));
        memcpy(flat->items + flat->count, open ? node->args : &args[i], added * sizeof(sg_expr));
        flat->count += added;
    }
    return SG_OK;
}
