#include "python/watch/sample.h"

#include "python/arrays/reader.h"

enum { CODE_FIRST = 2, CODE_OTHER = 3, CODE_AXIS = 4, CODE_BITS = 2 };

static inline uint64_t code_of(int64_t value, int64_t first) {
    if ((uint64_t)value < 2) {
        return (uint64_t)value;
    }
    return value == first ? CODE_FIRST : CODE_OTHER;
}

static inline uint64_t extent(const sg_array_view *view, int64_t axis) {
    return (uint64_t)view->strides[axis] * (uint64_t)view->sizes[axis];
}

/* For an array whose strides are not the usual ones. */
static void read_layout(sg_sample *sample, sg_number *numbers, bool is_first,
                        const sg_array_view *view, uint64_t unit) {
    bool contiguous = true, ascends = false, empty = false;
    int64_t inner = -1;
    for (int64_t axis = view->rank - 1; axis >= 0; axis--) {
        int64_t stride = view->strides[axis];
        if (is_first) {
            numbers[axis].first_stride = stride;
        }
        uint64_t code = (uint64_t)stride == unit ? 1 : code_of(stride, numbers[axis].first_stride);
        for (int64_t other = 0; other < view->rank; other++) {
            if (other != axis && (uint64_t)stride == extent(view, other)) {
                code = (CODE_AXIS + (uint64_t)other) << CODE_BITS | (code == 1);
            }
        }
        sample->kind = sg_hash_mix(sample->kind, code << 1U);
        empty |= view->sizes[axis] == 0;
        if (view->sizes[axis] > 1) {
            contiguous &= (uint64_t)stride == (inner < 0 ? unit : extent(view, inner));
            ascends |= inner >= 0 && stride < view->strides[inner];
            inner = axis;
        }
    }
    if (!contiguous && !empty) {
        sample->state = sg_hash_mix(sample->state, (uint64_t)sample->count << 2U | ascends << 1U);
    }
}

static inline int read_array(sg_sample *sample, sg_form *form, const sg_array_view *view,
                             uint64_t unit) {
    if (view->rank > form->count - sample->count) {
        return 0;
    }
    sg_number *numbers = &form->numbers[sample->count];
    int64_t *values = &sample->values[sample->count];
    sample->count += (uint32_t)view->rank;
    uint64_t codes = code_of(view->offset, 0), usual = unit, unusual = 0;
    for (int64_t axis = view->rank - 1; axis >= 0; axis--) {
        int64_t size = values[axis] = view->sizes[axis];
        if (!form->has_first) {
            numbers[axis].first = size;
        }
        codes = (codes * 5) + code_of(size, numbers[axis].first);
        unusual |= view->strides ? (uint64_t)view->strides[axis] ^ usual : 0;
        usual *= (uint64_t)size;
    }
    sample->kind = sg_hash_mix(sample->kind, codes << 1U);
    if (unusual) {
        read_layout(sample, numbers, !form->has_first, view, unit);
    }
    return 1;
}

static int read_scalar(sg_sample *sample, sg_form *form, PyObject *scalar) {
    if (sample->count == form->count) {
        return 0;
    }
    union {
        double real;
        int64_t integer;
    } value = {.integer = 0};
    if (PyFloat_CheckExact(scalar)) {
        value.real = PyFloat_AS_DOUBLE(scalar);
    } else {
        int overflow = 0;
        value.integer = PyLong_AsLongLongAndOverflow(scalar, &overflow);
        value.integer = overflow ? (overflow > 0 ? INT64_MAX : INT64_MIN) : value.integer;
    }
    sg_number *number = &form->numbers[sample->count];
    if (!form->has_first) {
        number->first = value.integer;
    }
    sample->values[sample->count++] = value.integer;
    sample->kind = sg_hash_mix(sample->kind, (uint64_t)(value.integer == number->first) << 1U);
    return 1;
}

static inline int read_leaf(sg_sample *sample, sg_form *form, sg_checks_state *checks,
                            PyObject *leaf) {
    sg_array_view view;
    uint64_t unit = 1;
    if (Py_IS_TYPE(leaf, checks->fast_ndarray)) {
        sg_reader_view_ndarray(leaf, &view);
    } else if (PyLong_CheckExact(leaf) || PyFloat_CheckExact(leaf)) {
        return read_scalar(sample, form, leaf);
    } else {
        int read = sg_reader_view(checks, leaf, SG_READ_STRIDES | SG_READ_OFFSET, &view);
        if (read <= 0) {
            return read;
        }
    }
    if (Py_IS_TYPE(leaf, checks->ndarray) ||
        (!sg_reader_is_fast_tensor(checks, leaf) && PyObject_TypeCheck(leaf, checks->ndarray))) {
        unit = (uint64_t)PyArray_DESCR((PyArrayObject *)leaf)->elsize;
    }
    return read_array(sample, form, &view, unit);
}

int sg_sample_read(sg_sample *sample, sg_form *form, const sg_frame *frame) {
    const sg_program *program = form->program;
    sample->kind = sample->state = sg_hash_mix(0, ((uint64_t)form->index + 1) << 1U);
    sample->count = 0;
    for (uint32_t i = 0; i < program->flat_count; i++) {
        int read = read_leaf(sample, form, program->state->checks, frame->slots[program->flat[i]]);
        if (read <= 0) {
            return read;
        }
    }
    form->has_first = true;
    return sample->count == form->count;
}
