/* Reading the metadata of any array.
 *
 * An exact ndarray is read through NumPy's C API and an exact Tensor or Parameter through the shim.
 * Everything else is read through its attributes, which gives the same answers. */
#ifndef SG_PYTHON_ARRAYS_READER_H
#define SG_PYTHON_ARRAYS_READER_H

#include "python/checks.h"

#include <numpy/ndarraytypes.h>

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapeguard needs a 64-bit platform");

#define SG_MAX_RANK 64

/* The pointers may lead into the array, so they last only until Python code runs. */
typedef struct {
    int64_t rank;
    const int64_t *sizes;
    const int64_t *strides; /* in the array's own unit; NULL if it has none */
    int64_t offset;
    int64_t size_storage[SG_MAX_RANK], stride_storage[SG_MAX_RANK];
} sg_array_view;

/* What to read besides the sizes. */
enum { SG_READ_STRIDES = 1, SG_READ_OFFSET = 2 };

static inline void sg_reader_view_ndarray(PyObject *array, sg_array_view *view) {
    view->rank = PyArray_NDIM((PyArrayObject *)array);
    view->sizes = (const int64_t *)PyArray_DIMS((PyArrayObject *)array);
    view->strides = (const int64_t *)PyArray_STRIDES((PyArrayObject *)array);
    if (view->rank == 0) {
        view->sizes = view->strides = view->size_storage; /* NumPy gives it no pointers */
    }
    view->offset = 0;
}

static inline bool sg_reader_is_fast_tensor(const sg_checks_state *checks, PyObject *array) {
    return Py_IS_TYPE(array, checks->fast_tensor) || Py_IS_TYPE(array, checks->fast_parameter);
}

/* For a strided tensor of a fast class. False if only its attributes can tell. */
static inline bool sg_reader_view_tensor(const sg_torch_shim *shim, PyObject *tensor,
                                         unsigned parts, sg_array_view *view) {
    void *handle = sg_shim_handle(shim, tensor);
    view->strides = NULL;
    view->offset = 0;
    return !(shim->rank(handle, &view->rank) || view->rank > SG_MAX_RANK ||
             shim->sizes(handle, &view->sizes) ||
             (parts & SG_READ_STRIDES && shim->strides(handle, &view->strides)) ||
             (parts & SG_READ_OFFSET && shim->offset(handle, &view->offset)));
}

/* 1, or 0 if it has no shape of at most SG_MAX_RANK plain ints, or -1 with an exception. */
int sg_reader_view(sg_checks_state *checks, PyObject *array, unsigned parts, sg_array_view *view);
int sg_reader_view_by_attributes(const sg_checks_state *checks, PyObject *array, unsigned parts,
                                 sg_array_view *view);

/* Looks at torch once, if the user has imported it. Any trouble leaves it to the attributes. */
int sg_reader_probe_torch(sg_checks_state *checks);

typedef enum {
    SG_TRAIT_DTYPE,
    SG_TRAIT_DEVICE,
    SG_TRAIT_LAYOUT,
    SG_TRAIT_REQUIRES_GRAD,
    SG_TRAIT_COUNT,
} sg_trait;

/* These give a new reference: None if the array has no such thing, NULL with an exception. */
PyObject *sg_reader_attribute(PyObject *array, PyObject *name);
PyObject *sg_reader_strides(const sg_checks_state *checks, PyObject *array);
PyObject *sg_reader_offset(const sg_checks_state *checks, PyObject *array);

/* A new reference to the class of that name in `module`. */
PyTypeObject *sg_reader_class(PyObject *module, const char *name);

/* `_C._use_fast_readers`. */
PyObject *sg_reader_switch(PyObject *module, PyObject *enabled);

#endif
