#include "python/guards/inputs.h"

static int raise_unless_ok(const sg_inputs *inputs, sg_status status) {
    if (status != SG_OK) {
        sg_status_raise(inputs->env->state, status);
        return -1;
    }
    return 0;
}

int sg_inputs_start(sg_inputs *inputs, sg_env_object *env) {
    *inputs = (sg_inputs){.env = env, .names = PyList_New(0)};
    return inputs->names ? sg_shape_env_enter(env) : -1;
}

void sg_inputs_free(sg_inputs *inputs) {
    sg_plan_request_free(&inputs->env->state->host, &inputs->request);
    Py_XDECREF(inputs->names);
}

/* Steals `name`. */
static int add(sg_inputs *inputs, sg_input input, PyObject *name) {
    int status = name ? PyList_Append(inputs->names, name) : -1;
    Py_XDECREF(name);
    if (status < 0) {
        return -1;
    }
    return raise_unless_ok(inputs,
                           SG_PUSH(&inputs->env->state->host, &inputs->request.inputs, input));
}

/* SG_NONE with an exception. */
static sg_expr integer_of(sg_inputs *inputs, PyObject *value) {
    sg_expr e = sg_sym_unwrap(inputs->env, value);
    if (e != SG_NONE && sg_expr_node(&inputs->env->core.arena, e)->type != SG_TYPE_INT) {
        PyErr_Format(PyExc_TypeError, "expected an int or a SymInt, got %s",
                     Py_TYPE(value)->tp_name);
        return SG_NONE;
    }
    return e;
}

int sg_inputs_add_scalar(sg_inputs *inputs, PyObject *text, PyObject *value) {
    sg_input input = {.kind = SG_INPUT_SCALAR, .expr = sg_sym_unwrap(inputs->env, value)};
    return input.expr == SG_NONE ? -1 : add(inputs, input, Py_NewRef(text));
}

static int append_integer(sg_inputs *inputs, sg_exprs *list, PyObject *value) {
    sg_expr e = integer_of(inputs, value);
    return e == SG_NONE ? -1 : raise_unless_ok(inputs, SG_PUSH(&inputs->env->state->host, list, e));
}

int sg_inputs_add_output(sg_inputs *inputs, PyObject *value) {
    return append_integer(inputs, &inputs->request.outputs, value);
}

static bool is_read(const sg_inputs *inputs, const sg_array_inputs *array, PyObject *entry) {
    return array->with_constants ? entry != Py_None && entry != Py_Ellipsis
                                 : sg_sym_check(inputs->env->state, entry);
}

static int add_sizes(sg_inputs *inputs, const sg_array_inputs *array) {
    const char *format = array->torch_dialect ? "%U.size()[%d]" : "%U.shape[%d]";
    Py_ssize_t count = PyTuple_GET_SIZE(array->shape), origin = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *size = PyTuple_GET_ITEM(array->shape, i);
        origin = size == Py_Ellipsis ? count : origin;
        if (is_read(inputs, array, size)) {
            sg_input input = {SG_INPUT_SIZE, integer_of(inputs, size), (int32_t)(i - origin), 0, 0};
            if (input.expr == SG_NONE ||
                add(inputs, input, PyUnicode_FromFormat(format, array->text, input.axis)) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

/* Converts the expression where that is exact and keeps a free stride free; else the text. */
static PyObject *name_stride(sg_inputs *inputs, const sg_array_inputs *array, sg_input *stride) {
    sg_arena *arena = &inputs->env->core.arena;
    Py_ssize_t itemsize = array->itemsize;
    const char *format = array->torch_dialect ? "%U.stride()[%d]" : "%U.strides[%d]";
    sg_expr converted = stride->expr;
    if (itemsize > 1 && array->strides_in_bytes && array->torch_dialect) {
        converted = sg_expr_floordiv(arena, stride->expr, sg_expr_int(arena, itemsize));
        if (converted != SG_NONE && sg_expr_affine(arena, itemsize, converted, 0) != stride->expr) {
            return PyUnicode_FromFormat("(%zd*%U.stride()[%d])", itemsize, array->text,
                                        stride->axis);
        }
    } else if (itemsize > 1 && !array->strides_in_bytes && !array->torch_dialect) {
        converted = sg_expr_affine(arena, itemsize, stride->expr, 0);
    }
    stride->expr = converted;
    if (raise_unless_ok(inputs, sg_expr_status(arena, converted)) < 0) {
        return NULL;
    }
    return PyUnicode_FromFormat(format, array->text, stride->axis);
}

static int add_shape(sg_inputs *inputs, PyObject *shape) {
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(shape); i++) {
        status = append_integer(inputs, &inputs->request.shapes, PyTuple_GET_ITEM(shape, i));
    }
    return status;
}

static int add_strides(sg_inputs *inputs, const sg_array_inputs *array) {
    Py_ssize_t rank = PyTuple_GET_SIZE(array->shape);
    if (!PyTuple_Check(array->strides) || PyTuple_GET_SIZE(array->strides) != rank) {
        PyErr_Format(PyExc_ValueError, "%U needs a tuple of one stride for each axis", array->text);
        return -1;
    }
    uint32_t shape = inputs->request.shapes.count;
    for (Py_ssize_t i = 0; i < rank; i++) {
        PyObject *stride = PyTuple_GET_ITEM(array->strides, i);
        if (!is_read(inputs, array, stride)) {
            continue;
        }
        if (shape == inputs->request.shapes.count && add_shape(inputs, array->shape) < 0) {
            return -1;
        }
        sg_input input = {SG_INPUT_STRIDE, integer_of(inputs, stride), (int32_t)i, shape,
                          (uint32_t)rank};
        PyObject *name = input.expr == SG_NONE ? NULL : name_stride(inputs, array, &input);
        if (add(inputs, input, name) < 0) {
            return -1;
        }
    }
    return 0;
}

int sg_inputs_add_array(sg_inputs *inputs, const sg_array_inputs *array) {
    if (add_sizes(inputs, array) < 0 ||
        (array->strides != Py_None && add_strides(inputs, array) < 0)) {
        return -1;
    }
    if (!array->torch_dialect || !is_read(inputs, array, array->offset)) {
        return 0;
    }
    sg_input input = {.kind = SG_INPUT_OFFSET, .expr = integer_of(inputs, array->offset)};
    return input.expr == SG_NONE
               ? -1
               : add(inputs, input, PyUnicode_FromFormat("%U.storage_offset()", array->text));
}

int sg_inputs_plan(sg_inputs *inputs, sg_plan *plan) {
    sg_status status =
        sg_plan_build(plan, &inputs->env->state->host, &inputs->env->core, &inputs->request);
    if (status != SG_NO_VALUE || plan->unbound == SG_NONE) {
        return raise_unless_ok(inputs, status);
    }
    PyObject *name = sg_shape_env_text(inputs->env, plan->unbound);
    if (name != NULL) {
        PyErr_Format(inputs->env->state->errors[SG_ERROR_UNSUPPORTED],
                     "the guards need %U, which cannot be worked out from the inputs: it has to be "
                     "the only unknown in one of their sizes, as in 3*%U + 1",
                     name, name);
        Py_DECREF(name);
    }
    return -1;
}

static const char *name_of_input(void *names, uint32_t input) {
    return PyUnicode_AsUTF8(PyList_GET_ITEM((PyObject *)names, input));
}

PyObject *sg_inputs_print(sg_state *state, sg_plan *plan, const sg_check *check, PyObject *names) {
    sg_text text = {0};
    sg_status status = sg_plan_print(plan, check, name_of_input, names, &text);
    PyObject *result = status == SG_OK ? PyUnicode_FromStringAndSize(text.items, text.count)
                                       : sg_status_raise(state, status);
    sg_memory_free(&state->host, text.items);
    return result;
}
