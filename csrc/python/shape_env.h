/* ShapeEnv, and the objects that report on it. */
#ifndef SG_PYTHON_SHAPE_ENV_H
#define SG_PYTHON_SHAPE_ENV_H

#include "python/module.h"

#include "env/env.h"

typedef struct {
    PyObject_HEAD sg_state *state;
    sg_env core;
    PyObject *names;         /* list of str, by symbol index */
    PyObject *indices;       /* dict from name to symbol index */
    PyObject *ducks;         /* dict from hint to symbol index, or NULL */
    PyObject *printed;       /* set of str, or NULL */
    PyObject *ufunc_handler; /* or NULL */
    PyObject *weak_references;
    bool tracing;
} sg_env_object;

extern PyType_Spec sg_shape_env_spec;

static inline bool sg_shape_env_check(const sg_state *state, PyObject *object) {
    return Py_IS_TYPE(object, state->classes[SG_CLASS_SHAPE_ENV]);
}

/* The text of `e` in the symbols' own names, as a str. */
PyObject *sg_shape_env_text(sg_env_object *env, sg_expr e);

/* A Guard for `env->core.records.items[index]`. */
PyObject *sg_guard_new(sg_env_object *env, uint32_t index);

/* Where a record came from. `filename` and `message` are new references; `message` may be None.
 * Returns 0, or -1 with an exception. */
int sg_record_origin(const sg_record *record, PyObject **filename, int *lineno, PyObject **message);

#endif
