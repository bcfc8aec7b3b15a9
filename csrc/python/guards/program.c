#include "python/guards/program.h"

#include <string.h>

#include "python/guards/frame.h"
#include "python/guards/inputs.h"
#include "python/guards/route.h"

/* Building. */

static const char *const STEP_NAMES[SG_STEP_KIND_COUNT] = {
    "object",    "call",     "item",   "entry", "member", "vars",     "apply",
    "attribute", "type",     "length", "keys",  "value",  "identity", "same",
    "distinct",  "function", "scalar", "array", "given",
};

static int refuse(const char *what) {
    PyErr_Format(PyExc_ValueError, "a check program was given %s", what);
    return -1;
}

static int read_slot(const sg_program *self, PyObject *number, uint32_t *slot) {
    Py_ssize_t index = PyLong_AsSsize_t(number);
    if (index < 0 || index >= self->slot_count) {
        return PyErr_Occurred() ? -1 : refuse("a slot that nothing has filled");
    }
    *slot = (uint32_t)index;
    return 0;
}

static PyObject *unless_none(PyObject *object) {
    return object == Py_None ? NULL : Py_NewRef(object);
}

static int set_offset(const sg_state *state, sg_pattern *pattern, PyObject *offset) {
    if (offset == Py_None) {
        return 0;
    }
    pattern->parts |= SG_READ_OFFSET;
    pattern->fixes_offset = !sg_sym_check(state, offset);
    pattern->offset = pattern->fixes_offset ? PyLong_AsLongLong(offset) : 0;
    return pattern->offset == -1 && PyErr_Occurred() ? -1 : 0;
}

static int read_array(sg_program *self, sg_program_step *step, sg_inputs *inputs) {
    sg_array_inputs array = {0};
    PyObject *cls = NULL, *traits[SG_TRAIT_COUNT];
    int torch_dialect = 0, subclasses = 0;
    if (!PyArg_ParseTuple(step->operand, "UpOpOOOOO!OO:CheckProgram", &array.text, &torch_dialect,
                          &cls, &subclasses, &traits[0], &traits[1], &traits[2], &traits[3],
                          &PyTuple_Type, &array.shape, &array.strides, &array.offset)) {
        return -1;
    }
    sg_pattern *pattern = step->pattern = PyMem_Calloc(1, sizeof *pattern);
    if (pattern == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    array.torch_dialect = torch_dialect;
    pattern->cls = unless_none(cls);
    pattern->takes_subclasses = subclasses;
    pattern->excuses_strides = true;
    for (int trait = 0; trait < SG_TRAIT_COUNT; trait++) {
        pattern->traits[trait] = unless_none(traits[trait]);
    }
    if (sg_pattern_set_shape(self->state, pattern, array.shape) < 0 ||
        sg_inputs_add_array(inputs, &array) < 0 ||
        (array.strides != Py_None && sg_pattern_set_strides(self->state, pattern, array.strides))) {
        return -1;
    }
    return set_offset(self->state, pattern, array.offset);
}

static int read_scalar(sg_program_step *step, sg_inputs *inputs) {
    PyObject *text = NULL, *value = NULL;
    if (!PyArg_ParseTuple(step->operand, "UO:CheckProgram", &text, &value) ||
        sg_inputs_add_scalar(inputs, text, value) < 0) {
        return -1;
    }
    sg_expr e = inputs->request.inputs.items[step->first_input].expr;
    step->number = sg_expr_node(&inputs->env->core.arena, e)->type;
    return 0;
}

static int read_distinct(sg_program *self, PyObject *slots) {
    uint32_t count = (uint32_t)PyTuple_GET_SIZE(slots), slot = 0;
    self->most_distinct = Py_MAX(self->most_distinct, count);
    for (uint32_t i = 0; i < count; i++) {
        if (read_slot(self, PyTuple_GET_ITEM(slots, i), &slot) < 0) {
            return -1;
        }
    }
    return 0;
}

static int read_operand(sg_program *self, sg_program_step *step, sg_inputs *inputs) {
    PyObject *operand = step->operand;
    bool needs_tuple = step->kind == SG_STEP_KEYS || step->kind >= SG_STEP_DISTINCT;
    if (needs_tuple && !PyTuple_CheckExact(operand)) {
        return refuse("an operand that is not a tuple");
    }
    uint32_t slot = 0;
    int status = 0;
    switch (step->kind) {
    case SG_STEP_ITEM:
        step->number = PyLong_CheckExact(operand) ? PyNumber_AsSsize_t(operand, NULL) : -1;
        return 0;
    case SG_STEP_LENGTH:
        step->number = PyLong_AsSsize_t(operand);
        return step->number >= 0 ? 0 : PyErr_Occurred() ? -1 : refuse("a negative length");
    case SG_STEP_SAME:
        status = read_slot(self, operand, &slot);
        step->number = slot;
        return status;
    case SG_STEP_DISTINCT:
        return read_distinct(self, operand);
    case SG_STEP_MEMBER:
        return PyUnicode_CheckExact(operand) ? 0 : refuse("a member's name that is not a str");
    case SG_STEP_FUNCTION:
        return PyTuple_GET_SIZE(operand) == SG_FUNCTION_PARTS ? 0 : refuse("half a function");
    case SG_STEP_SCALAR:
    case SG_STEP_GIVEN:
        return read_scalar(step, inputs);
    case SG_STEP_ARRAY:
        return read_array(self, step, inputs);
    default:
        return 0;
    }
}

/* The steps come flat, since a tuple for each would be most of what the collector has to scan. */
enum { KIND, SLOT, OPERAND, STEP_PARTS };

static int read_step(sg_program *self, PyObject *const *parts, sg_inputs *inputs) {
    sg_program_step *step = &self->steps[self->step_count++];
    const char *name = PyUnicode_AsUTF8(parts[KIND]);
    if (name == NULL) {
        return -1;
    }
    step->operand = parts[OPERAND];
    while (name[0] != STEP_NAMES[step->kind][0] || strcmp(name, STEP_NAMES[step->kind]) != 0) {
        if (++step->kind == SG_STEP_KIND_COUNT) {
            return refuse("a step of an unknown kind");
        }
    }
    step->index = self->step_count - 1;
    step->target = self->slot_count;
    step->first_input = inputs->request.inputs.count;
    if ((sg_step_has_subject(step) && read_slot(self, parts[SLOT], &step->slot) < 0) ||
        read_operand(self, step, inputs)) {
        return -1;
    }
    step->end_input = inputs->request.inputs.count;
    if (step->end_input > step->first_input) {
        self->steps_before_machine = self->step_count;
    }
    self->slot_count += sg_step_fills_slot(step);
    return 0;
}

static int read_steps(sg_program *self, PyObject *flat, sg_inputs *inputs) {
    Py_ssize_t count = PyTuple_GET_SIZE(self->description) / STEP_PARTS;
    if (count * STEP_PARTS != PyTuple_GET_SIZE(self->description)) {
        return refuse("part of a step");
    }
    self->steps = PyMem_Calloc((size_t)count, sizeof *self->steps);
    self->flat = PyMem_New(uint32_t, PyTuple_GET_SIZE(flat));
    if (self->steps == NULL || self->flat == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (read_step(self, &PyTuple_GET_ITEM(self->description, i * STEP_PARTS), inputs) < 0) {
            return -1;
        }
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(flat); i++) {
        if (read_slot(self, PyTuple_GET_ITEM(flat, i), &self->flat[self->flat_count++]) < 0) {
            return -1;
        }
    }
    return 0;
}

static int compile_guards(sg_program *self, PyObject *outputs, sg_inputs *inputs) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(outputs); i++) {
        if (sg_inputs_add_output(inputs, PyTuple_GET_ITEM(outputs, i)) < 0) {
            return -1;
        }
    }
    if (sg_inputs_plan(inputs, &self->plan) < 0) {
        return -1;
    }
    self->readings = PyMem_New(sg_reading, inputs->request.inputs.count);
    sg_status status =
        self->readings ? sg_machine_build(&self->machine, &self->plan) : SG_NO_MEMORY;
    if (status != SG_OK) {
        sg_status_raise(self->state, status);
        return -1;
    }
    for (uint32_t i = 0; i < inputs->request.inputs.count; i++) {
        const sg_input *input = &inputs->request.inputs.items[i];
        sg_reading_base base = input->kind == SG_INPUT_STRIDE   ? SG_FROM_STRIDES
                               : input->kind == SG_INPUT_OFFSET ? SG_FROM_OFFSET
                               : input->axis < 0                ? SG_FROM_END_OF_SIZES
                                                                : SG_FROM_SIZES;
        self->readings[i] = (sg_reading){input->kind, base, input->axis};
    }
    self->names = Py_NewRef(inputs->names);
    return 0;
}

static bool is_simple_array(const sg_program *self, const sg_program_step *step) {
    bool simple = step->kind == SG_STEP_ARRAY && step->pattern->fixed_rank >= 0;
    for (uint32_t i = step->first_input; simple && i < step->end_input; i++) {
        simple = self->readings[i].base == SG_FROM_SIZES;
    }
    return simple;
}

static void find_simple_arrays(sg_program *self) {
    uint32_t at = 0;
    while (at < self->step_count && self->steps[at].kind == SG_STEP_GIVEN) {
        at++;
    }
    self->given_count = at;
    while (at < self->step_count && is_simple_array(self, &self->steps[at])) {
        at++;
    }
    self->end_simple_arrays = at;
}

static PyObject *program_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static const char *const parameters[] = {"env",     "binder",    "steps", "flat",
                                             "outputs", "explainer", NULL};
    PyObject *module = PyType_GetModule(type);
    if (module == NULL) {
        return NULL;
    }
    sg_state *state = sg_module_state(module);
    PyObject *env = NULL, *binder = NULL, *steps = NULL, *flat = NULL, *outputs = NULL;
    PyObject *explainer = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!O!O!O!O!O:CheckProgram",
                                     (char **)parameters, state->classes[SG_CLASS_SHAPE_ENV], &env,
                                     state->checks->classes[SG_CHECKS_BINDER], &binder,
                                     &PyTuple_Type, &steps, &PyTuple_Type, &flat, &PyTuple_Type,
                                     &outputs, &explainer)) {
        return NULL;
    }
    sg_program *self = (sg_program *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->state = state;
    self->module = Py_NewRef(module);
    self->binder = (sg_binder *)Py_NewRef(binder);
    self->description = Py_NewRef(steps);
    self->explainer = Py_NewRef(explainer);
    self->slot_count = (uint32_t)self->binder->count;
    sg_inputs inputs;
    if (sg_inputs_start(&inputs, (sg_env_object *)env) < 0 || read_steps(self, flat, &inputs) < 0 ||
        compile_guards(self, outputs, &inputs) < 0 || sg_route_plan(self) < 0) {
        Py_CLEAR(self);
    } else {
        find_simple_arrays(self);
    }
    sg_inputs_free(&inputs);
    return (PyObject *)self;
}

/* The type. */

static int program_traverse(sg_program *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->module);
    Py_VISIT(self->binder);
    Py_VISIT(self->description);
    Py_VISIT(self->explainer);
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < self->step_count; i++) {
        if (self->steps[i].pattern != NULL) {
            status = sg_pattern_traverse(self->steps[i].pattern, visit, arg);
        }
    }
    return status;
}

static void program_dealloc(sg_program *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    for (uint32_t i = 0; i < self->step_count; i++) {
        if (self->steps[i].pattern != NULL) {
            sg_pattern_free(self->steps[i].pattern);
            PyMem_Free(self->steps[i].pattern);
        }
    }
    sg_frame_free_idle(self);
    sg_route_free(self);
    PyMem_Free(self->steps);
    PyMem_Free(self->readings);
    PyMem_Free(self->flat);
    sg_machine_free(&self->machine);
    sg_plan_free(&self->plan);
    Py_DECREF(self->binder);
    Py_DECREF(self->description);
    Py_DECREF(self->explainer);
    Py_XDECREF(self->names);
    Py_DECREF(self->module);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *none_or_failure(sg_frame *frame, bool passed, void *Py_UNUSED(context)) {
    return passed ? Py_NewRef(Py_None) : sg_frame_failure(frame);
}

static PyObject *program_diagnose(sg_program *self, PyObject *const *args, Py_ssize_t count,
                                  PyObject *keywords) {
    return sg_frame_check_call(self, args, count, keywords, none_or_failure, NULL);
}

static PyMethodDef methods[] = {
    {"diagnose", SG_METHOD(program_diagnose), METH_FASTCALL | METH_KEYWORDS,
     "diagnose($self, /, *args, **kwargs)\n--\n\nThe first check that the call fails, or None."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc,
     "Argument binding, expectations and guards, flat. Made by `checks.compile_checks`."},
    {Py_tp_new, program_new},
    {Py_tp_traverse, program_traverse},
    {Py_tp_dealloc, program_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec sg_program_spec = {
    .name = "shapeguard._C.CheckProgram",
    .basicsize = sizeof(sg_program),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
