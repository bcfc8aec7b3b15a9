#include "python/watch/histogram.h"

enum { FIRST_CAPACITY = 4, MAX_CAPACITY = 2 * SG_HISTOGRAM_BINS, WORD_BITS = 64 };

static unsigned bit_length(uint64_t size) {
    return size ? WORD_BITS - (unsigned)__builtin_clzll(size) : 0;
}

/* The least size of its bin. */
static uint64_t key_of(const sg_histogram *histogram, uint64_t size) {
    unsigned length = bit_length(size), kept = WORD_BITS - histogram->ignored_bits;
    return length > kept ? size >> (length - kept) << (length - kept) : size;
}

/* The bin of `size`, or the vacant slot where it belongs. */
static sg_bin *slot_of(const sg_histogram *histogram, uint64_t size) {
    uint64_t key = key_of(histogram, size);
    for (uint32_t i = sg_histogram_home(histogram, key);; i = (i + 1) & (histogram->capacity - 1)) {
        sg_bin *bin = &histogram->slots[i];
        if (bin->count == 0 || key_of(histogram, bin->greatest) == key) {
            return bin;
        }
    }
}

static double shortfall_to(sg_bin bin, uint64_t size) {
    return bin.shortfall + ((double)(size - bin.greatest) * (double)bin.count);
}

static void merge(sg_histogram *histogram, sg_bin added) {
    sg_bin *bin = slot_of(histogram, added.greatest);
    histogram->used += bin->count == 0;
    uint64_t greatest = Py_MAX(bin->greatest, added.greatest);
    *bin = (sg_bin){greatest, bin->count + added.count,
                    shortfall_to(*bin, greatest) + shortfall_to(added, greatest)};
}

/* Doubles the table or, at its full size, lets one bit fewer count. */
static int make_room(sg_histogram *histogram) {
    sg_histogram next = {.capacity = Py_MAX(2 * histogram->capacity, (uint32_t)FIRST_CAPACITY),
                         .ignored_bits = histogram->ignored_bits};
    if (next.capacity > MAX_CAPACITY) {
        next.capacity = MAX_CAPACITY;
        next.ignored_bits++;
    }
    next.slots = PyMem_Calloc(next.capacity, sizeof *next.slots);
    if (next.slots == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (uint32_t i = 0; histogram->slots && i < histogram->capacity; i++) {
        if (histogram->slots[i].count != 0) {
            merge(&next, histogram->slots[i]);
        }
    }
    PyMem_Free(histogram->slots);
    *histogram = next;
    return 0;
}

int sg_histogram_add(sg_histogram *histogram, int64_t size, uint64_t count) {
    uint64_t counted = (uint64_t)Py_MAX(size, 0);
    while (histogram->slots == NULL ||
           (2 * histogram->used == histogram->capacity && !slot_of(histogram, counted)->count)) {
        if (make_room(histogram) < 0) {
            return -1;
        }
    }
    merge(histogram, (sg_bin){counted, count, 0});
    return 0;
}

void sg_histogram_free(sg_histogram *histogram) {
    PyMem_Free(histogram->slots);
    *histogram = (sg_histogram){0};
}

PyObject *sg_histogram_to_python(const sg_histogram *histogram) {
    /* Allocating an object may collect garbage, and so run a step. Work from a copy. */
    uint32_t capacity = histogram->capacity;
    sg_bin *bins = PyMem_Calloc(capacity + 1, sizeof *bins);
    if (bins == NULL) {
        return PyErr_NoMemory();
    }
    for (uint32_t i = 0; i < capacity; i++) {
        bins[i] = histogram->slots[i];
    }
    PyObject *list = PyList_New(0);
    for (uint32_t i = 0; list && i < capacity; i++) {
        if (bins[i].count != 0) {
            PyObject *item = Py_BuildValue("KKd", (unsigned long long)bins[i].greatest,
                                           (unsigned long long)bins[i].count, bins[i].shortfall);
            if (item == NULL || PyList_Append(list, item) < 0) {
                Py_CLEAR(list);
            }
            Py_XDECREF(item);
        }
    }
    PyMem_Free(bins);
    return list;
}
