/* One step's numbers, and whether they could teach a watch anything.
 *
 * A form is one structure of arguments. Its numbers are the sizes of its arrays and its int and
 * float arguments, in order. A sample's `kind` hashes all that decides whether a compiler needs a
 * new graph: for each number, whether it is 0, 1, the form's first value or another, and how each
 * stride comes about. Its `state` hashes the form and each array's layout, coarsely. */
#ifndef SG_PYTHON_WATCH_SAMPLE_H
#define SG_PYTHON_WATCH_SAMPLE_H

#include "python/watch/watch.h"

enum { SG_SAMPLE_MAX_NUMBERS = 1024, SG_NO_COLUMN = -1 };

/* So far `scale * number == factor * numbers[partner] + shift`, modulo 2**64. */
typedef struct {
    uint64_t scale, factor, shift;
    uint32_t partner;
} sg_relation;

typedef struct {
    int64_t first, first_stride;
    int32_t column; /* in the history; a float has none */
    sg_relation relation;
} sg_number;

typedef struct {
    sg_program *program;  /* its flat inputs are the arrays, ints and floats */
    sg_program *expected; /* NULL until known; it is given the numbers */
    uint32_t index, count;
    bool has_first;
    uint64_t last_kind;
    uint64_t last_span; /* its first step. The constants are in that span of the history already */
    uint64_t uncounted; /* the steps whose constants are not yet in the histograms */
    uint32_t moving_count;
    uint16_t
        moving[SG_SAMPLE_MAX_NUMBERS]; /* the numbers that have a column and are not constant */
    sg_number numbers[];
} sg_form;

typedef struct {
    uint64_t kind, state;
    uint32_t count;
    int64_t values[SG_SAMPLE_MAX_NUMBERS];
} sg_sample;

/* Reads the flat inputs of a frame that has passed. The form's first sample sets its first values.
 * Gives 1, 0 if they are not as many numbers as the form has, or -1 with an exception. */
int sg_sample_read(sg_sample *sample, sg_form *form, const sg_frame *frame);

static inline bool sg_sample_keeps_relations(const sg_sample *sample, const sg_form *form) {
    uint64_t errors = 0;
    for (uint32_t i = 0; i < form->count; i++) {
        const sg_relation *relation = &form->numbers[i].relation;
        errors |= (relation->scale * (uint64_t)sample->values[i]) -
                  (relation->factor * (uint64_t)sample->values[relation->partner]) -
                  relation->shift;
    }
    return errors == 0;
}

static inline bool sg_number_is_constant(const sg_number *number) {
    return number->relation.scale == 1 && number->relation.factor == 0;
}

/* Never 0. */
static inline uint64_t sg_hash_mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15U;
    return (hash ^ (hash >> 29U)) | 1U;
}

#endif
