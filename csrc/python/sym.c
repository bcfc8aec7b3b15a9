/* Symbolic values to and from expressions. */
#include "python/symbolic.h"

#include <string.h>

sg_sym_object *sg_sym_new(sg_env_object *env, sg_type type, sg_expr e) {
    sg_sym_object *sym = PyObject_GC_New(sg_sym_object, env->state->classes[type]);
    if (sym) {
        sym->env = (sg_env_object *)Py_NewRef(env);
        sym->expr = e;
        sym->pending = NULL;
        sym->pending_count = 0;
        PyObject_GC_Track(sym);
    }
    return sym;
}

void sg_sym_dealloc(PyObject *self) {
    sg_sym_object *sym = (sg_sym_object *)self;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    sg_sym_drop_sum(sym);
    Py_DECREF(sym->env);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

/* There is no tp_clear, so `env` is always there; a cycle is broken at the environment. */
int sg_sym_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((sg_sym_object *)self)->env);
    return 0;
}

bool sg_sym_is(PyObject *object) {
    return Py_TYPE(object)->tp_dealloc == sg_sym_dealloc;
}

sg_type sg_sym_type(const sg_sym_object *sym) {
    return sym->pending ? SG_TYPE_INT : sg_expr_node(&sym->env->core.arena, sym->expr)->type;
}

sg_expr sg_sym_expr(sg_sym_object *sym) {
    if (sg_shape_env_enter(sym->env) < 0) {
        return SG_NONE;
    }
    sg_status status = sym->pending ? sg_sym_finish_sum(sym) : SG_OK;
    if (status != SG_OK) {
        sg_shape_env_raise(sym->env, status);
    }
    return sym->expr;
}

PyObject *sg_sym_wrap(sg_env_object *env, sg_expr e) {
    const sg_arena *arena = &env->core.arena;
    if (e == SG_NONE) {
        return sg_shape_env_raise(env, sg_expr_status(arena, e));
    }
    sg_value value;
    if (sg_expr_as_value(arena, e, &value)) {
        return sg_value_to_python(value);
    }
    return (PyObject *)sg_sym_new(env, sg_expr_node(arena, e)->type, e);
}

/* Finds NumPy's scalar types by name, so that this module need not import NumPy. */
static bool numpy_scalar_type(PyObject *object, sg_type *type) {
    static const char *const NAMES[] = {
        [SG_TYPE_INT] = "numpy.integer",
        [SG_TYPE_BOOL] = "numpy.bool",
        [SG_TYPE_FLOAT] = "numpy.floating",
    };
    for (PyTypeObject *base = Py_TYPE(object); base; base = base->tp_base) {
        for (*type = SG_TYPE_INT; *type <= SG_TYPE_FLOAT; (*type)++) {
            if (strcmp(base->tp_name, NAMES[*type]) == 0) {
                return *type != SG_TYPE_INT || PyIndex_Check(object); /* not a timedelta */
            }
        }
    }
    return false;
}

sg_operand sg_operand_classify(PyObject *object) {
    if (PyLong_Check(object) || PyFloat_CheckExact(object)) {
        return SG_OPERAND_PLAIN;
    }
    if (sg_sym_is(object)) {
        return SG_OPERAND_SYM;
    }
    sg_type type;
    if (numpy_scalar_type(object, &type)) {
        return SG_OPERAND_NUMPY;
    }
    return PyFloat_Check(object) ? SG_OPERAND_PLAIN : SG_OPERAND_OTHER;
}

static int read_number(sg_state *state, PyObject *object, sg_value *value) {
    if (PyLong_Check(object)) {
        value->type = PyBool_Check(object) ? SG_TYPE_BOOL : SG_TYPE_INT;
        return sg_int_from_python(state, object, &value->integer);
    }
    if (PyFloat_Check(object)) {
        *value = sg_value_float(PyFloat_AS_DOUBLE(object));
        return 0;
    }
    sg_type type;
    if (!numpy_scalar_type(object, &type)) {
        PyErr_Format(PyExc_TypeError, "expected a number or a symbolic value, got %s",
                     Py_TYPE(object)->tp_name);
        return -1;
    }
    PyTypeObject *const plain_types[] = {&PyLong_Type, &PyBool_Type, &PyFloat_Type};
    PyObject *plain = PyObject_CallOneArg((PyObject *)plain_types[type], object);
    int result = plain ? read_number(state, plain, value) : -1;
    Py_XDECREF(plain);
    return result;
}

static sg_expr raise_if_none(sg_env_object *env, sg_expr e) {
    if (e == SG_NONE) {
        sg_shape_env_raise(env, sg_expr_status(&env->core.arena, e));
    }
    return e;
}

/* Hashing fixes a symbol, which may then outlive its trace in some cache. It is only a number. */
static int read_leftover(sg_sym_object *sym, sg_value *value) {
    sg_env *core = &sym->env->core;
    sg_expr e = sg_sym_expr(sym);
    if (e == SG_NONE) {
        return -1;
    }
    sg_status status = core->frozen ? sg_solver_simplify(core->solver, e, &e) : SG_OK;
    if (status != SG_OK) {
        sg_shape_env_raise(sym->env, status);
        return -1;
    }
    if (!sg_expr_as_value(&core->arena, e, value)) {
        PyErr_SetString(PyExc_ValueError, "symbolic values of two ShapeEnvs cannot be mixed. One "
                                          "of them may have been kept from another trace.");
        return -1;
    }
    return 0;
}

sg_expr sg_sym_unwrap(sg_env_object *env, PyObject *object) {
    sg_sym_object *sym = sg_sym_is(object) ? (sg_sym_object *)object : NULL;
    if (sym && sym->env == env) {
        return sg_sym_expr(sym);
    }
    sg_value value;
    if ((sym ? read_leftover(sym, &value) : read_number(env->state, object, &value)) < 0 ||
        sg_shape_env_enter(env) < 0) {
        return SG_NONE;
    }
    return raise_if_none(env, sg_expr_constant(&env->core.arena, value));
}

sg_expr sg_sym_unwrap_condition(sg_env_object *env, PyObject *object) {
    sg_arena *arena = &env->core.arena;
    sg_expr e = sg_sym_unwrap(env, object);
    if (e == SG_NONE || sg_expr_node(arena, e)->type == SG_TYPE_BOOL) {
        return e;
    }
    return raise_if_none(env, sg_expr_apply(arena, SG_OP_NE, (sg_expr[]){e, SG_ZERO}));
}
