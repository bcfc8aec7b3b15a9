/* Binder: matches a call's arguments to a Python signature. */
#ifndef SG_PYTHON_GUARDS_BINDER_H
#define SG_PYTHON_GUARDS_BINDER_H

#include "python/module.h"

/* Parameters are in the signature's order: positional, *args, keyword-only, **kwargs. */
typedef struct {
    PyObject_HEAD Py_ssize_t count, positional_only, positional;
    bool takes_args, takes_kwargs;
    PyObject *names;    /* a tuple of str */
    PyObject *defaults; /* a tuple; `missing` where there is none */
    PyObject *missing;
} sg_binder;

extern PyType_Spec sg_binder_spec;

bool sg_binder_has_same_parts(const sg_binder *a, const sg_binder *b);

/* Whether the two bind every call alike. */
static inline bool sg_binder_equal(const sg_binder *a, const sg_binder *b) {
    return a == b || sg_binder_has_same_parts(a, b);
}

#define SG_BOUND_IN_PLACE 64

/* One borrowed value for each parameter. Must not move. */
typedef struct {
    PyObject *const *values;
    PyObject *args, *kwargs; /* the tuple and the dict among them, if any */
    PyObject **allocated;
    PyObject *in_place[SG_BOUND_IN_PLACE];
} sg_bound;

int sg_binder_bind_slowly(const sg_binder *binder, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords, sg_bound *bound);

/* Takes the arguments of a vectorcall. 0, or -1 with a TypeError. Release `bound` either way. */
static inline int sg_binder_bind(const sg_binder *binder, PyObject *const *args, Py_ssize_t count,
                                 PyObject *keywords, sg_bound *bound) {
    bound->values = args;
    bound->args = bound->kwargs = NULL;
    bound->allocated = NULL;
    if (keywords == NULL && count == binder->count && count == binder->positional) {
        return 0;
    }
    return sg_binder_bind_slowly(binder, args, count, keywords, bound);
}

static inline void sg_bound_release(sg_bound *bound) {
    Py_XDECREF(bound->args);
    Py_XDECREF(bound->kwargs);
    if (bound->allocated != NULL) {
        PyMem_Free((void *)bound->allocated);
    }
}

#endif
