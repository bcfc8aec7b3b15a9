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

static inline Py_ALWAYS_INLINE int read_array(sg_sample *restrict sample, sg_form *restrict form,
                                              const sg_array_view *view, uint64_t unit) {
    const int64_t rank = view->rank, *sizes = view->sizes, *strides = view->strides;
    if (rank < 0 || rank > form->count - sample->count) {
        return 0;
    }
    sg_number *numbers = &form->numbers[sample->count];
    int64_t *values = &sample->values[sample->count];
    sample->count += (uint32_t)rank;
    for (int64_t axis = 0; !form->has_first && axis < rank; axis++) {
        numbers[axis].first = sizes[axis];
    }
    uint64_t codes = code_of(view->offset, 0), usual = unit, unusual = 0;
    for (int64_t axis = rank - 1; axis >= 0; axis--) {
        int64_t size = values[axis] = sizes[axis];
        codes = (codes * 5) + code_of(size, numbers[axis].first);
        unusual |= strides ? (uint64_t)strides[axis] ^ usual : 0;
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

static inline uint64_t item_size(PyObject *ndarray) {
    return (uint64_t)PyArray_DESCR((PyArrayObject *)ndarray)->elsize;
}

static Py_NO_INLINE int read_other(sg_sample *sample, sg_form *form, sg_checks_state *checks,
                                   PyObject *leaf) {
    if (PyLong_CheckExact(leaf) || PyFloat_CheckExact(leaf)) {
        return read_scalar(sample, form, leaf);
    }
    sg_array_view view;
    int read = sg_reader_view(checks, leaf, SG_READ_STRIDES | SG_READ_OFFSET, &view);
    if (read <= 0) {
        return read;
    }
    bool in_bytes =
        !sg_reader_is_fast_tensor(checks, leaf) && PyObject_TypeCheck(leaf, checks->ndarray);
    return read_array(sample, form, &view, in_bytes ? item_size(leaf) : 1);
}

int sg_sample_read(sg_sample *sample, sg_form *form, const sg_frame *frame) {
    const sg_program *program = form->program;
    sg_checks_state *checks = program->state->checks;
    sample->kind = sample->state = sg_hash_mix(0, ((uint64_t)form->index + 1) << 1U);
    sample->count = 0;
    int read = 1;
    for (uint32_t i = 0; read > 0 && i < program->flat_count; i++) {
        PyObject *leaf = frame->slots[program->flat[i]];
        if (Py_IS_TYPE(leaf, checks->fast_ndarray)) {
            sg_array_view view;
            sg_reader_view_ndarray(leaf, &view);
            read = read_array(sample, form, &view, item_size(leaf));
        } else {
            read = read_other(sample, form, checks, leaf);
        }
    }
    form->has_first |= read > 0;
    return read > 0 ? sample->count == form->count : read;
}
