/* Lays out the steps of a check program, as the base of shapeguard.checks._Steps. A model has
 * thousands of expectations, nearly all of a kind that needs no more than its source's slot. */
#include "python/guards/steps.h"

#include <structmember.h>

#include "python/capture/capture.h"
#include "python/objects.h"

typedef struct {
    PyObject ob_base;
    const sg_state *state;     /* NULL until it is initialised */
    PyObject *steps, *origins; /* lists */
    PyObject *parameters;      /* their slots, by name */
    PyObject *plain_kinds;     /* those whose value is their step's operand */
    PyObject *by_source;       /* slots */
    PyObject *by_path;         /* the same, since two sources may spell one path */
} step_list;

static int add_step(const step_list *self, PyObject *kind, PyObject *slot, PyObject *operand,
                    PyObject *origin) {
    bool failed = PyList_Append(self->steps, kind) < 0 || PyList_Append(self->steps, slot) < 0 ||
                  PyList_Append(self->steps, operand) < 0;
    return failed ? -1 : PyList_Append(self->origins, origin);
}

/* The slot that `kind` and `key` reach from slot `holder`, with a step to fill it if it is new. */
static PyObject *slot_of_path(const step_list *self, PyObject *source, PyObject *kind,
                              PyObject *holder, PyObject *key) {
    /* An index goes by value. All else goes by identity, and is kept alive by its step. */
    int overflows = !PyLong_CheckExact(key);
    long long index = overflows ? 0 : PyLong_AsLongLongAndOverflow(key, &overflows);
    const uint64_t parts[] = {(uintptr_t)kind, (uintptr_t)holder, overflows ? (uintptr_t)key : 0,
                              overflows ? 0 : (uint64_t)index};
    PyObject *path = PyBytes_FromStringAndSize((const char *)parts, sizeof parts);
    Py_ssize_t count = PyDict_GET_SIZE(self->parameters) + PyDict_GET_SIZE(self->by_path);
    PyObject *next = path ? PyLong_FromSsize_t(count) : NULL;
    PyObject *slot = next ? Py_XNewRef(PyDict_SetDefault(self->by_path, path, next)) : NULL;
    if (slot != NULL && slot == next && add_step(self, kind, holder, key, source) < 0) {
        Py_CLEAR(slot);
    }
    Py_XDECREF(path);
    Py_XDECREF(next);
    return slot;
}

static PyObject *slot_of(const step_list *self, PyObject *source);

static PyObject *new_slot(const step_list *self, PyObject *object) {
    SG_OWNED held = sg_fields_held_as(self->state, object, SG_CLASS_SOURCE);
    const sg_source *source = (sg_source *)held;
    if (source != NULL && sg_is_text(source->kind, "argument")) {
        return PyObject_GetItem(self->parameters, source->key);
    }
    if (source == NULL || Py_EnterRecursiveCall(" in the path to a guarded value") != 0) {
        return NULL;
    }
    SG_OWNED holder =
        source->parent == Py_None ? PyLong_FromLong(0) : slot_of(self, source->parent);
    Py_LeaveRecursiveCall();
    SG_OWNED key = Py_NewRef(source->key);
    if (PyUnicode_CheckExact(key)) {
        PyUnicode_InternInPlace(&key);
    }
    return holder ? slot_of_path(self, held, source->kind, holder, key) : NULL;
}

static PyObject *slot_of(const step_list *self, PyObject *source) {
    PyObject *slot = Py_XNewRef(PyDict_GetItemWithError(self->by_source, source));
    if (slot == NULL && !PyErr_Occurred()) {
        slot = new_slot(self, source);
        if (slot != NULL && PyDict_SetItem(self->by_source, source, slot) < 0) {
            Py_CLEAR(slot);
        }
    }
    return slot;
}

static int expect_one(step_list *self, PyObject *expectation) {
    if (!PyTuple_Check(expectation) || PyTuple_GET_SIZE(expectation) != 3) {
        PyErr_SetString(PyExc_TypeError, "expected an Expectation");
        return -1;
    }
    PyObject *const *fields = &PyTuple_GET_ITEM(expectation, 0);
    PyObject *slot = slot_of(self, fields[1]);
    int status = slot ? PySet_Contains(self->plain_kinds, fields[0]) : -1;
    if (status > 0) {
        status = add_step(self, fields[0], slot, fields[2], expectation);
    } else if (status == 0) {
        PyObject *done = PyObject_CallMethodObjArgs((PyObject *)self,
                                                    self->state->strings[SG_STRING_EXPECT_OTHER],
                                                    expectation, slot, NULL);
        status = done ? 0 : -1;
        Py_XDECREF(done);
    }
    Py_XDECREF(slot);
    return status;
}

static PyObject *steps_expect(step_list *self, PyObject *given) {
    PyObject *expectations = self->state ? PySequence_Tuple(given) : sg_object_refuse_use(self);
    int status = expectations ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(expectations); i++) {
        status = expect_one(self, PyTuple_GET_ITEM(expectations, i));
    }
    Py_XDECREF(expectations);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *steps_slot_of(step_list *self, PyObject *source) {
    return self->state ? slot_of(self, source) : sg_object_refuse_use(self);
}

static int steps_init(step_list *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *parameters = NULL, *plain_kinds = NULL;
    if (self->parameters != NULL) {
        return sg_object_refuse_init(self);
    }
    if (!PyArg_ParseTuple(args, "O!O!:Steps", &PyDict_Type, &parameters, &PyFrozenSet_Type,
                          &plain_kinds)) {
        return -1;
    }
    self->parameters = Py_NewRef(parameters);
    self->plain_kinds = Py_NewRef(plain_kinds);
    PyObject **const empty[] = {&self->steps, &self->origins, &self->by_source, &self->by_path};
    for (int i = 0; i < 4; i++) {
        *empty[i] = i < 2 ? PyList_New(0) : PyDict_New();
        if (*empty[i] == NULL) {
            return -1;
        }
    }
    self->state = sg_module_state_of(Py_TYPE(self));
    return self->state ? 0 : -1;
}

static int steps_traverse(step_list *self, visitproc visit, void *arg) {
    PyObject *const held[] = {(PyObject *)Py_TYPE(self), self->steps,     self->origins,
                              self->parameters,          self->by_source, self->by_path};
    for (size_t i = 0; i < sizeof held / sizeof(PyObject *); i++) {
        Py_VISIT(held[i]);
    }
    return 0;
}

static int steps_clear(PyObject *object) {
    step_list *self = (step_list *)object;
    self->state = NULL;
    Py_CLEAR(self->steps);
    Py_CLEAR(self->origins);
    Py_CLEAR(self->parameters);
    Py_CLEAR(self->plain_kinds);
    Py_CLEAR(self->by_source);
    Py_CLEAR(self->by_path);
    return 0;
}

static void steps_dealloc(PyObject *self) {
    sg_object_dealloc(self, steps_clear);
}

static PyMemberDef members[] = {
    {"steps", T_OBJECT_EX, offsetof(step_list, steps), READONLY, NULL},
    {"origins", T_OBJECT_EX, offsetof(step_list, origins), READONLY, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"expect", SG_METHOD(steps_expect), METH_O,
     "expect($self, expectations, /)\n--\n\nAdd their steps, and those that read their sources."},
    {"slot_of", SG_METHOD(steps_slot_of), METH_O,
     "slot_of($self, source, /)\n--\n\nWhere a check keeps its value. It is read only once."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Steps(parameters, plain_kinds, /)\n--\n\nThe steps of a check program so far."},
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, steps_init},
    {Py_tp_traverse, steps_traverse},
    {Py_tp_clear, steps_clear},
    {Py_tp_dealloc, steps_dealloc},
    {Py_tp_members, members},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec sg_steps_spec = {
    .name = "shapeguard._C.Steps",
    .basicsize = sizeof(step_list),
    .flags = SG_FINAL_TYPE | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};
