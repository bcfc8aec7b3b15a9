/* What a capture does for each read, call and operator of the program. Each type is the base of the
 * Python class of its name, which says what the fields mean and has the methods for rarer cases.
 *
 * A profile function that `Unasked` starts ends with the Python frame that the program's function
 * called. So whatever hands an object to code that is not followed is done whole by one method. */
#ifndef SG_PYTHON_CAPTURE_H
#define SG_PYTHON_CAPTURE_H

#include "python/fields.h"

/* Its fields never change. `parent` is None or another source. */
typedef struct {
    PyObject ob_base;
    PyObject *kind, *parent, *key, *text;
} sg_source;

typedef struct {
    sg_fields base;
    PyObject *outside, *source, *real, *seen, *copy, *_attributes, *_slots, *_is_filled;
} sg_holder;

typedef struct {
    sg_holder holder;
    PyObject *values, *places, *_changes;
    PyObject *access, *mirror, *_baseline, *_deleted, *_prefix;
} sg_entries;

typedef struct {
    sg_fields base;
    PyObject *holders, *_members;
    PyObject *capture, *expect, *new_classes, *_class_stores, *_constants;
    size_t journal_uses;
} sg_outside;

typedef struct {
    sg_fields base;
    PyObject *callees, *library_callees, *_followed, *_array_libraries;
    PyObject *outside, *inert, *plain_attributes, *own_operands, *_operations;
    PyObject *in_package, *direct_library;
} sg_capture;

extern PyType_Spec sg_source_spec, sg_holder_spec, sg_entries_spec, sg_outside_spec,
    sg_capture_spec;
extern PyMethodDef sg_syntax_functions[];

/* All of these give new references. The caller keeps the arguments alive. */

/* source.c. It is of the class of `parent`. */
PyObject *sg_source_below(sg_source *parent, PyObject *kind, PyObject *key, PyObject *text);

/* holders.c. These check the class of their first argument, which may be NULL. */
PyObject *sg_holder_attributes(const sg_state *state, PyObject *holder);
PyObject *sg_entries_get(const sg_state *state, PyObject *entries, PyObject *key);

/* outside.c */
PyObject *sg_outside_lift(sg_outside *self, PyObject *source, PyObject *value);
PyObject *sg_outside_holder_of(sg_outside *self, PyObject *value);
PyObject *sg_outside_member(sg_outside *self, PyObject *cls, PyObject *name);
PyObject *sg_outside_namespace(sg_outside *self, PyObject *real);

/* hooks.c */
PyObject *sg_capture_callee(sg_capture *self, PyObject *function, bool by_program);
int sg_capture_is_followed(sg_capture *self, PyObject *cls);

/* attributes.c, as methods. */
PyObject *sg_capture_attribute(sg_capture *self, PyObject *const *args, Py_ssize_t count);
PyObject *sg_capture_find(sg_capture *self, PyObject *const *args, Py_ssize_t count);

static inline PyObject *sg_capture_outside(const sg_capture *self) {
    return sg_fields_held_as(self->base.state, self->outside, SG_CLASS_OUTSIDE);
}

static inline bool sg_is_text(PyObject *value, const char *text) {
    return value && PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, text) == 0;
}

#endif
