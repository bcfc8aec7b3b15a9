/* What every part of the core shares: statuses, the host's hooks, and small containers. */
#ifndef SG_EXPR_BASE_H
#define SG_EXPR_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    SG_OK = 0,
    SG_NO_MEMORY,
    SG_INTERRUPTED,   /* the host asked to stop */
    SG_OVERFLOW,      /* an integer needs more than 127 bits */
    SG_TOO_DEEP,      /* past SG_MAX_DEPTH */
    SG_TOO_LARGE,     /* past another limit of expr.h */
    SG_ZERO_DIVISION, /* Python raises ZeroDivisionError */
    SG_DOMAIN,        /* Python raises ValueError, or its result has another type */
    SG_RANGE,         /* Python raises OverflowError */
    SG_NO_VALUE,      /* a symbol has no value to go by */
    SG_BAD_HINTS,     /* at the hints, an operation fails that was taken to succeed */
    SG_FROZEN,        /* the environment takes no more guards, asserts or symbols */
} sg_status;

#define SG_TRY(call)                                                                               \
    do {                                                                                           \
        sg_status sg_try_status = (call);                                                          \
        if (sg_try_status != SG_OK) {                                                              \
            return sg_try_status;                                                                  \
        }                                                                                          \
    } while (0)

/* The core's only ways out. `resize` is realloc, except that size 0 frees the block; blocks are
 * aligned for sg_int. Long loops poll `interrupted` and give SG_INTERRUPTED. */
typedef struct {
    void *(*resize)(void *context, void *block, size_t size);
    bool (*interrupted)(void *context);
    void *context;
} sg_host;

/* Room for `count` items, not cleared. NULL means failure, even for a count of 0. */
void *sg_memory_allocate(const sg_host *host, size_t count, size_t item_size);
void sg_memory_free(const sg_host *host, void *block);
/* `items` is the address of the array's pointer. On failure the array is as it was. */
sg_status sg_memory_grow(const sg_host *host, void *items, uint32_t *capacity, size_t needed,
                         size_t item_size);

/* A growable array, empty when zeroed. Free `items` with sg_memory_free. */
#define SG_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        uint32_t count, capacity;                                                                  \
    }

/* Room for `extra` more items. */
#define SG_RESERVE(host, vector, extra)                                                            \
    ((size_t)(vector)->count + (extra) <= (vector)->capacity                                       \
         ? SG_OK                                                                                   \
         : sg_memory_grow((host), (void *)&(vector)->items, &(vector)->capacity,                   \
                          (size_t)(vector)->count + (extra), sizeof *(vector)->items))

#define SG_PUSH(host, vector, ...)                                                                 \
    (SG_RESERVE(host, vector, 1) != SG_OK                                                          \
         ? SG_NO_MEMORY                                                                            \
         : ((vector)->items[(vector)->count] = (__VA_ARGS__), (vector)->count++, SG_OK))

/* A hash map from nonzero keys, such as handles, to numbers. Empty when zeroed. */
typedef struct {
    struct sg_map_slot {
        uint32_t key, value;
    } *slots;
    uint32_t count, capacity;
} sg_map;

bool sg_map_get(const sg_map *map, uint32_t key, uint32_t *value);
/* Cannot fail for a key that is there. */
sg_status sg_map_put(const sg_host *host, sg_map *map, uint32_t key, uint32_t value);
void sg_map_clear(sg_map *map);
/* Leaves the map empty and usable. */
void sg_map_free(const sg_host *host, sg_map *map);

/* UTF-8, with a NUL after `count` bytes once anything was appended. */
typedef SG_VECTOR(char) sg_text;

sg_status sg_text_append(const sg_host *host, sg_text *text, const char *string);

#endif
