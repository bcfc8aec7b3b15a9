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

/* Copies the sizes and folds them into `codes`. False if the strides are not the usual ones. */
static inline Py_ALWAYS_INLINE bool read_sizes(int64_t *values, const sg_number *numbers,
                                               int64_t rank, const int64_t *sizes,
                                               const int64_t *strides, uint64_t usual,
                                               uint64_t *codes) {
    uint64_t unusual = 0;
    for (int64_t axis = rank - 1; axis >= 0; axis--) {
        int64_t size = values[axis] = sizes[axis];
        *codes = (*codes * 5) + code_of(size, numbers[axis].first);
        unusual |= (uint64_t)strides[axis] ^ usual;
        usual *= (uint64_t)size;
    }
    return unusual == 0;
}

static int read_array(sg_sample *sample, sg_form *form, const sg_array_view *view, uint64_t unit) {
    if (view->rank < 0 || view->rank > form->count - sample->count) {
        return 0;
    }
    sg_number *numbers = &form->numbers[sample->count];
    for (int64_t axis = 0; !form->has_first && axis < view->rank; axis++) {
        numbers[axis].first = view->sizes[axis];
    }
    uint64_t codes = code_of(view->offset, 0);
    bool usual = read_sizes(&sample->values[sample->count], numbers, view->rank, view->sizes,
                            view->strides ? view->strides : view->sizes, unit, &codes);
    sample->count += (uint32_t)view->rank;
    sample->kind = sg_hash_mix(sample->kind, codes << 1U);
    if (!usual && view->strides != NULL) {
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

static int read_leaf(sg_sample *sample, sg_form *form, sg_checks_state *checks, PyObject *leaf) {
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

static Py_NO_INLINE int read_from(sg_sample *sample, sg_form *form, const sg_frame *frame,
                                  uint32_t first) {
    const sg_program *program = form->program;
    int read = 1;
    for (uint32_t i = first; read > 0 && i < program->flat_count; i++) {
        read = read_leaf(sample, form, program->state->checks, frame->slots[program->flat[i]]);
    }
    form->has_first |= read > 0;
    return read > 0 ? sample->count == form->count : read;
}

/* Contiguous ndarrays are read here, where nothing is called, as `read_array` would read them. */
int sg_sample_read(sg_sample *sample, sg_form *form, const sg_frame *frame) {
    const sg_program *program = form->program;
    PyTypeObject *ndarray = form->has_first ? program->state->checks->fast_ndarray : NULL;
    uint64_t kind = sample->state = sg_hash_mix(0, ((uint64_t)form->index + 1) << 1U);
    uint32_t count = 0, at = 0;
    for (; at < program->flat_count; at++) {
        PyArrayObject *leaf = (PyArrayObject *)frame->slots[program->flat[at]];
        uint64_t codes = 0;
        if (!Py_IS_TYPE(leaf, ndarray) || (uint32_t)PyArray_NDIM(leaf) > form->count - count ||
            !read_sizes(&sample->values[count], &form->numbers[count], PyArray_NDIM(leaf),
                        (const int64_t *)PyArray_DIMS(leaf), (const int64_t *)PyArray_STRIDES(leaf),
                        item_size((PyObject *)leaf), &codes)) {
            break;
        }
        kind = sg_hash_mix(kind, codes << 1U);
        count += (uint32_t)PyArray_NDIM(leaf);
    }
    sample->kind = kind;
    sample->count = count;
    return at == program->flat_count && count == form->count ? 1
                                                             : read_from(sample, form, frame, at);
}
