/* SymInt, SymBool and SymFloat: an expression and the environment it lives in. */
#ifndef SG_PYTHON_SYM_H
#define SG_PYTHON_SYM_H

#include "python/shape_env.h"

typedef struct {
    PyObject ob_base;
    sg_env_object *env;
    /* SG_NONE while a long sum is pending, so read it through sg_sym_expr. */
    sg_expr expr;
    uint32_t pending_count;
    struct sg_pending_sum *pending;
} sg_sym_object;

static inline bool sg_sym_check(const sg_state *state, PyObject *object) {
    return Py_IS_TYPE(object, state->classes[SG_CLASS_SYM_INT]) ||
           Py_IS_TYPE(object, state->classes[SG_CLASS_SYM_BOOL]) ||
           Py_IS_TYPE(object, state->classes[SG_CLASS_SYM_FLOAT]);
}

/* SG_NONE with an exception on failure. */
sg_expr sg_sym_expr(sg_sym_object *sym);

/* A plain int, bool or float if `e` is constant, else a new SymInt, SymBool or SymFloat. For
 * SG_NONE it raises what the arena's failure stands for. */
PyObject *sg_sym_wrap(sg_env_object *env, sg_expr e);

/* The expression for a symbolic value of `env` or a plain number (NumPy's too). SG_NONE with
 * ValueError for a value of another environment, or TypeError for anything else. */
sg_expr sg_sym_unwrap(sg_env_object *env, PyObject *object);

#endif
