/* How often an axis took each size, in at most SG_HISTOGRAM_BINS bins.
 *
 * Sizes share a bin if they agree in their leading bits. Every size has a bin of its own until the
 * bins run out; then fewer bits count. A bin keeps its exact count, shortfall and greatest size, so
 * the cost of padding up to any bin's greatest size is exact however coarse the bins are. */
#ifndef SG_PYTHON_WATCH_HISTOGRAM_H
#define SG_PYTHON_WATCH_HISTOGRAM_H

#include "python/module.h"

enum { SG_HISTOGRAM_BINS = 1024 };

typedef struct {
    uint64_t greatest, count; /* a count of 0 marks a vacant slot */
    double shortfall;         /* the sum of what each size lacks to the greatest */
} sg_bin;

/* An open-addressed table, at most half full. Zero it to begin. */
typedef struct {
    sg_bin *slots;
    uint32_t capacity, used;
    unsigned ignored_bits; /* of 64; the others count, from a size's highest set bit on */
} sg_histogram;

/* A negative size counts as 0. Gives 0, or -1 with an exception. */
int sg_histogram_add(sg_histogram *histogram, int64_t size, uint64_t count);
void sg_histogram_free(sg_histogram *histogram);

/* A list of (greatest, count, shortfall), in no order. */
PyObject *sg_histogram_to_python(const sg_histogram *histogram);

/* The top bits of this product spread evenly spaced sizes best. */
static inline uint32_t sg_histogram_home(const sg_histogram *histogram, uint64_t key) {
    return (uint32_t)((((key * 0x9E3779B97F4A7C15U) >> 32U) * histogram->capacity) >> 32U);
}

/* Counts one step. Most often the size is the greatest of a bin that lies at its home. */
static inline int sg_histogram_count(sg_histogram *histogram, int64_t size) {
    if (histogram->slots != NULL) {
        sg_bin *bin = &histogram->slots[sg_histogram_home(histogram, (uint64_t)size)];
        if (bin->count != 0 && bin->greatest == (uint64_t)size) {
            bin->count++;
            return 0;
        }
    }
    return sg_histogram_add(histogram, size, 1);
}

#endif
