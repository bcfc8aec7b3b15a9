/* ShapeEnv.produce_guards and ShapeEnv.evaluate_guards_for_args. */
#include "python/arrays/reader.h"
#include "python/guards/exact.h"
#include "python/guards/inputs.h"

typedef enum { DIALECT_OWN, DIALECT_TORCH, DIALECT_NUMPY } dialect;

enum { NOT_AN_ARRAY = -1 };

typedef struct {
    sg_inputs inputs;
    sg_checks_state *checks;
    bool with_constants;
    dialect dialect;
} producer;

/* Reading placeholders. */

static PyObject *attribute_or_none(PyObject *object, const char *name) {
    PyObject *key = PyUnicode_FromString(name);
    PyObject *value = key ? sg_reader_attribute(object, key) : NULL;
    Py_XDECREF(key);
    return value;
}

/* (shape, strides, offset, itemsize, library) of an ArrayMeta, an array or a sequence of sizes. */
static PyObject *layout_of(const producer *self, PyObject *placeholder) {
    if (PyTuple_Check(placeholder) || PyList_Check(placeholder)) {
        return Py_BuildValue("(NOiOO)", PySequence_Tuple(placeholder), Py_None, 0, Py_None,
                             Py_None);
    }
    PyObject *shape = sg_reader_attribute(placeholder, self->checks->names[SG_NAME_SHAPE]);
    if (shape == Py_None) {
        PyErr_Format(PyExc_TypeError,
                     "a placeholder must be an array, a tuple of sizes or a number, not %s",
                     Py_TYPE(placeholder)->tp_name);
        Py_CLEAR(shape);
    }
    PyObject *parts[5] = {shape ? PySequence_Tuple(shape) : NULL};
    parts[1] = parts[0] ? sg_reader_strides(self->checks, placeholder) : NULL;
    parts[4] = parts[1] ? attribute_or_none(placeholder, "library") : NULL;
    parts[2] = parts[4] == NULL      ? NULL
               : parts[4] == Py_None ? sg_reader_offset(self->checks, placeholder)
                                     : attribute_or_none(placeholder, "offset");
    parts[3] = parts[2] ? attribute_or_none(placeholder, "itemsize") : NULL;
    Py_XDECREF(shape);
    return Py_BuildValue("(NNNNN)", parts[0], parts[1], parts[2], parts[3], parts[4]);
}

static int add_array(producer *self, PyObject *text, PyObject *placeholder, Py_ssize_t *rank) {
    sg_array_inputs array = {.text = text, .with_constants = self->with_constants};
    PyObject *layout = layout_of(self, placeholder), *itemsize = NULL, *library = NULL;
    if (layout == NULL || !PyArg_UnpackTuple(layout, "", 5, 5, &array.shape, &array.strides,
                                             &array.offset, &itemsize, &library)) {
        Py_XDECREF(layout);
        return -1;
    }
    bool is_torch = PyUnicode_Check(library)
                        ? PyUnicode_CompareWithASCIIString(library, "torch") == 0
                        : array.offset != Py_None && array.strides != Py_None;
    array.strides_in_bytes = !is_torch;
    array.torch_dialect = self->dialect == DIALECT_OWN ? is_torch : self->dialect == DIALECT_TORCH;
    array.itemsize = PyLong_Check(itemsize) ? PyNumber_AsSsize_t(itemsize, NULL) : 0;
    if (array.strides == Py_None && !sg_sym_check(self->inputs.env->state, array.offset)) {
        array.offset = Py_None;
    }
    *rank = PyTuple_GET_SIZE(array.shape);
    int status = sg_inputs_add_array(&self->inputs, &array);
    Py_DECREF(layout);
    return status;
}

static int add_placeholder(producer *self, PyObject *text, PyObject *placeholder,
                           Py_ssize_t *rank) {
    *rank = NOT_AN_ARRAY;
    if (!PyUnicode_Check(text)) {
        PyErr_Format(PyExc_TypeError, "a source must be a str, not %s", Py_TYPE(text)->tp_name);
        return -1;
    }
    if (placeholder == Py_None) {
        return 0;
    }
    if (PyLong_Check(placeholder) || PyFloat_Check(placeholder) ||
        sg_sym_check(self->inputs.env->state, placeholder)) {
        return sg_inputs_add_scalar(&self->inputs, text, placeholder);
    }
    return add_array(self, text, placeholder, rank);
}

/* Both as tuples of one length, or NULL. */
static PyObject *pair_up(PyObject *placeholders, PyObject *others, const char *name) {
    if (PyUnicode_Check(others)) {
        return PyErr_Format(PyExc_TypeError, "%s must be a list, not str", name);
    }
    PyObject *first = PySequence_Tuple(placeholders);
    PyObject *second = first ? PySequence_Tuple(others) : NULL;
    if (second != NULL && PyTuple_GET_SIZE(first) != PyTuple_GET_SIZE(second)) {
        PyErr_Format(PyExc_ValueError, "there are %zd placeholders but %zd %s",
                     PyTuple_GET_SIZE(first), PyTuple_GET_SIZE(second), name);
        Py_CLEAR(second);
    }
    return Py_BuildValue("(NN)", first, second);
}

static int read_dialect(PyObject *name, dialect *result) {
    bool is_text = PyUnicode_Check(name);
    *result = is_text && PyUnicode_CompareWithASCIIString(name, "torch") == 0   ? DIALECT_TORCH
              : is_text && PyUnicode_CompareWithASCIIString(name, "numpy") == 0 ? DIALECT_NUMPY
                                                                                : DIALECT_OWN;
    if (*result == DIALECT_OWN && name != Py_None) {
        PyErr_Format(PyExc_ValueError, "dialect must be 'torch', 'numpy' or None, not %R", name);
        return -1;
    }
    return 0;
}

typedef PyObject *(*job)(producer *self, PyObject *placeholders, PyObject *others);

static PyObject *run_job(job work, const sg_signature *signature, PyObject *env,
                         PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    producer self = {.checks = ((sg_env_object *)env)->state->checks};
    PyObject *given[4] = {NULL, NULL, Py_True, Py_None};
    if (sg_arguments_parse(signature, args, count, keywords, given) < 0 ||
        read_dialect(given[3], &self.dialect) < 0) {
        return NULL;
    }
    int with_constants = PyObject_Not(given[2]);
    PyObject *pair = with_constants < 0 ? NULL : pair_up(given[0], given[1], signature->names[1]);
    if (pair == NULL) {
        return NULL;
    }
    self.with_constants = with_constants;
    PyObject *result = sg_inputs_start(&self.inputs, (sg_env_object *)env) < 0
                           ? NULL
                           : work(&self, PyTuple_GET_ITEM(pair, 0), PyTuple_GET_ITEM(pair, 1));
    sg_inputs_free(&self.inputs);
    Py_DECREF(pair);
    return result;
}

/* Printing. */

static PyObject *produce(producer *self, PyObject *placeholders, PyObject *sources) {
    for (Py_ssize_t i = 0, rank = 0; i < PyTuple_GET_SIZE(placeholders); i++) {
        PyObject *placeholder = PyTuple_GET_ITEM(placeholders, i);
        if (add_placeholder(self, PyTuple_GET_ITEM(sources, i), placeholder, &rank) < 0) {
            return NULL;
        }
    }
    sg_plan plan;
    PyObject *guards = sg_inputs_plan(&self->inputs, &plan) < 0 ? NULL : PyList_New(0);
    for (uint32_t i = 0; guards != NULL && i < plan.checks.count; i++) {
        PyObject *text = sg_inputs_print(self->inputs.env->state, &plan, &plan.checks.items[i],
                                         self->inputs.names);
        if (text == NULL || PyList_Append(guards, text) < 0) {
            Py_CLEAR(guards);
        }
        Py_XDECREF(text);
    }
    sg_plan_free(&plan);
    return guards;
}

PyObject *sg_guards_produce(PyObject *env, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords) {
    static const char *const names[] = {"placeholders", "sources", "ignore_static", "dialect",
                                        NULL};
    static const sg_signature signature = {"produce_guards", names, 2, 2};
    return run_job(produce, &signature, env, args, count, keywords);
}

/* Evaluating. */

/* The number that an input reads from `arg`; None if there is none. */
static PyObject *read_input(const producer *self, const sg_input *input, PyObject *arg,
                            PyObject *layout) {
    PyObject *value = arg;
    if (input->kind == SG_INPUT_OFFSET) {
        value = PyTuple_GET_ITEM(layout, 2);
    } else if (input->kind != SG_INPUT_SCALAR) {
        PyObject *numbers = PyTuple_GET_ITEM(layout, input->kind == SG_INPUT_STRIDE);
        bool present =
            PyTuple_Check(numbers) && input->axis >= 0 && input->axis < PyTuple_GET_SIZE(numbers);
        value = present ? PyTuple_GET_ITEM(numbers, input->axis) : Py_None;
    }
    if (sg_expr_node(&self->inputs.env->core.arena, input->expr)->type == SG_TYPE_FLOAT) {
        return Py_NewRef(PyFloat_Check(value) ? value : Py_None);
    }
    return PyIndex_Check(value) ? PyNumber_Index(value) : Py_NewRef(Py_None);
}

/* Appends the values of the inputs that have none yet. 0 if `arg` is of another kind or rank. */
static int read_arg(const producer *self, PyObject *arg, Py_ssize_t rank, PyObject *values) {
    PyObject *layout = rank == NOT_AN_ARRAY ? NULL : layout_of(self, arg);
    if (layout == NULL && rank != NOT_AN_ARRAY) {
        return sg_checks_swallow_error();
    }
    int fits = layout == NULL || PyTuple_GET_SIZE(PyTuple_GET_ITEM(layout, 0)) == rank;
    const sg_plan_request *request = &self->inputs.request;
    for (Py_ssize_t i = PyList_GET_SIZE(values); fits > 0 && i < request->inputs.count; i++) {
        PyObject *value = read_input(self, &request->inputs.items[i], arg, layout);
        fits = value == NULL || PyList_Append(values, value) < 0 ? -1 : value != Py_None;
        Py_XDECREF(value);
    }
    Py_XDECREF(layout);
    return fits;
}

static int run_plan(producer *self, PyObject *values) {
    sg_state *state = self->inputs.env->state;
    sg_plan plan;
    sg_machine machine = {0};
    uint32_t stop = 0;
    int holds = sg_inputs_plan(&self->inputs, &plan);
    if (holds == 0) {
        sg_status status = sg_machine_build(&machine, &plan);
        holds = status == SG_OK ? sg_exact_run(state, &machine, values, &stop) : -1;
        if (status != SG_OK) {
            sg_status_raise(state, status);
        }
    }
    sg_machine_free(&machine);
    sg_plan_free(&plan);
    return holds;
}

static PyObject *evaluate(producer *self, PyObject *placeholders, PyObject *args) {
    PyObject *values = PyList_New(0), *text = PyUnicode_FromString("a placeholder");
    int holds = values && text ? 1 : -1;
    for (Py_ssize_t i = 0, rank = 0; holds > 0 && i < PyTuple_GET_SIZE(placeholders); i++) {
        holds = add_placeholder(self, text, PyTuple_GET_ITEM(placeholders, i), &rank) < 0
                    ? -1
                    : read_arg(self, PyTuple_GET_ITEM(args, i), rank, values);
    }
    holds = holds > 0 ? run_plan(self, values) : holds;
    Py_XDECREF(values);
    Py_XDECREF(text);
    return holds < 0 ? NULL : PyBool_FromLong(holds);
}

PyObject *sg_guards_evaluate(PyObject *env, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    static const char *const names[] = {"placeholders", "args", "ignore_static", NULL};
    static const sg_signature signature = {"evaluate_guards_for_args", names, 2, 2};
    return run_job(evaluate, &signature, env, args, count, keywords);
}
