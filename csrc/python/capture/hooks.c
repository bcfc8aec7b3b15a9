/* The hooks that run most often, as the base of shapeguard.capture.session.Capture. */
#include "python/capture/capture.h"
#include "python/tracing/tracing.h"

/* What `callees` holds of a function. */
enum { KNOWN_FUNCTION, KNOWN_CALLEE, KNOWN_IS_A_PACKAGES, KNOWN_COUNT };

/* What a method says of a class. It is asked once. */
static PyObject *remembered(sg_capture *self, PyObject *answers, PyObject *method, PyObject *cls) {
    SG_OWNED held = Py_NewRef(cls);
    PyObject *answer = NULL;
    if (sg_fields_look_up(answers, held, &answer) == 0) {
        answer = sg_fields_call(method, SG_VALUES(self, held));
        if (answer != NULL && PyDict_SetItem(answers, held, answer) < 0) {
            Py_CLEAR(answer);
        }
    }
    return answer;
}

static PyObject *capture_array_library(sg_capture *self, PyObject *value) {
    return remembered(self, self->_array_libraries, SG_ID(self->base.state, _library_holding),
                      (PyObject *)Py_TYPE(value));
}

static PyObject *capture_is_array(sg_capture *self, PyObject *value) {
    SG_OWNED library = capture_array_library(self, value);
    return library ? PyBool_FromLong(library != Py_None) : NULL;
}

int sg_capture_is_followed(sg_capture *self, PyObject *cls) {
    SG_OWNED answer =
        remembered(self, self->_followed, SG_ID(self->base.state, _written_in_followed), cls);
    return answer ? answer == Py_True : -1;
}

static PyObject *capture_is_followed(sg_capture *self, PyObject *cls) {
    int answer = sg_capture_is_followed(self, cls);
    return answer < 0 ? NULL : PyBool_FromLong(answer);
}

/* Variables. */

static PyObject *read_global(sg_capture *self, PyObject *namespace, PyObject *name) {
    const sg_state *state = self->base.state;
    SG_OWNED outside = sg_capture_outside(self);
    PyObject *const namespaces[] = {namespace, state->imported[SG_IMPORTED_BUILTINS]};
    for (int i = 0; outside != NULL && i < 2; i++) {
        SG_OWNED entries = sg_outside_namespace((sg_outside *)outside, namespaces[i]);
        SG_OWNED found = sg_entries_get(state, entries, name);
        if (found != state->missing) {
            return Py_XNewRef(found);
        }
    }
    return outside ? SG_CALL_METHOD(state, _undefined, self, name) : NULL;
}

static PyObject *capture_read_global(sg_capture *self, PyObject *const *args, Py_ssize_t count) {
    return sg_has_arguments(count, 2) ? read_global(self, args[0], args[1]) : NULL;
}

static PyObject *capture_load(sg_capture *self, PyObject *name) {
    SG_OWNED namespace = Py_XNewRef(PyEval_GetGlobals());
    return namespace ? read_global(self, namespace, name)
                     : PyErr_Format(PyExc_RuntimeError, "no Python code is running");
}

/* The holder of a value from outside, or else None. */
static PyObject *holder_by_id(sg_capture *self, PyObject *value) {
    SG_OWNED outside = sg_capture_outside(self);
    PyObject *holder = NULL;
    int found =
        outside ? sg_fields_look_up_id(((sg_outside *)outside)->holders, value, &holder) : -1;
    return found == 0 ? Py_NewRef(Py_None) : holder;
}

static bool has_entries(const sg_capture *self, PyObject *holder) {
    return PyObject_TypeCheck(holder, self->base.state->classes[SG_CLASS_ENTRIES]);
}

static PyObject *capture_cell(sg_capture *self, PyObject *read) {
    const sg_state *state = self->base.state;
    PyObject *closure = PyFunction_Check(read) ? PyFunction_GET_CLOSURE(read) : NULL;
    if (closure == NULL || PyTuple_GET_SIZE(closure) == 0) {
        return PyErr_Format(PyExc_TypeError, "expected a function that reads a cell");
    }
    SG_OWNED holder = holder_by_id(self, PyTuple_GET_ITEM(closure, 0));
    if (holder != NULL && !has_entries(self, holder)) {
        return SG_CALL(read);
    }
    SG_OWNED found = sg_entries_get(state, holder, SG_ID(state, cell_contents));
    if (found != state->missing) {
        return Py_XNewRef(found);
    }
    SG_OWNED names = PyCode_GetFreevars((PyCodeObject *)PyFunction_GET_CODE(read));
    SG_OWNED name = names ? PySequence_GetItem(names, 0) : NULL;
    return SG_CALL_METHOD(state, _undefined, self, name);
}

/* Operators. */

/* The text of a stand-in is not that of its value. */
static bool formats_text(PyObject *name, PyObject *left) {
    return PyUnicode_Check(left) && (sg_is_text(name, "Mod") || sg_is_text(name, "InMod"));
}

static PyObject *apply_binary(sg_capture *self, PyObject *const *args) {
    int are_own = !formats_text(args[0], args[1]);
    for (int i = 1; are_own > 0 && i < 3; i++) {
        are_own = sg_fields_contain(self->own_operands, Py_TYPE(args[i]));
    }
    if (are_own <= 0) {
        return are_own < 0 ? NULL
                           : SG_CALL_METHOD(self->base.state, _mixed_binary, self, args[0], args[1],
                                            args[2]);
    }
    SG_OWNED operations = sg_fields_held(self->_operations);
    SG_OWNED operation = operations ? PyObject_GetItem(operations, args[0]) : NULL;
    return SG_CALL(operation, args[1], args[2]);
}

static PyObject *capture_binary(sg_capture *self, PyObject *const *args, Py_ssize_t count) {
    if (!sg_has_arguments(count, 3)) {
        return NULL;
    }
    int found = sg_temporaries_among(args[1], args[2]);
    return sg_temporaries_note(self->base.state, apply_binary(self, args), args[1], args[2], found);
}

static PyObject *capture_item(sg_capture *self, PyObject *const *args, Py_ssize_t count) {
    const sg_state *state = self->base.state;
    if (!sg_has_arguments(count, 2)) {
        return NULL;
    }
    PyObject *container = args[0], *key = args[1];
    if ((PyTuple_CheckExact(container) && PyLong_CheckExact(key)) ||
        (PyDict_CheckExact(container) && PyUnicode_CheckExact(key))) {
        SG_OWNED holder = holder_by_id(self, container);
        if (holder == NULL || holder == Py_None) {
            return holder ? PyObject_GetItem(container, key) : NULL;
        }
        SG_OWNED found = has_entries(self, holder) ? sg_entries_get(state, holder, key)
                                                   : Py_NewRef(state->missing);
        if (found != state->missing) {
            return Py_XNewRef(found);
        }
    }
    return SG_CALL_METHOD(state, _subscript, self, SG_ID(state, __getitem__), container, key);
}

static PyObject *capture_truth(sg_capture *self, PyObject *value) {
    return PyBool_Check(value) || value == Py_None
               ? PyBool_FromLong(value == Py_True)
               : SG_CALL_METHOD(self->base.state, _truth, self, value);
}

/* Calls. */

static PyObject *capture_array_method(sg_capture *self, PyObject *const *args, Py_ssize_t count) {
    const sg_state *state = self->base.state;
    SG_OWNED library = sg_has_arguments(count, 2) ? capture_array_library(self, args[1]) : NULL;
    if (library == NULL || library == Py_None) {
        return Py_XNewRef(library);
    }
    SG_OWNED call = PyObject_GetAttr((PyObject *)self, SG_ID(state, call_library));
    return SG_CALL(state->imported[SG_IMPORTED_PARTIAL], call, library, args[0]);
}

static PyObject *method_callee(sg_capture *self, PyObject *method, PyObject *by_program) {
    const sg_state *state = self->base.state;
    if (Py_IS_TYPE(PyMethod_GET_FUNCTION(method), state->classes[SG_CLASS_PROXY_METHOD])) {
        PyObject *const args[] = {method, PyMethod_GET_SELF(method)};
        SG_OWNED made = capture_array_method(self, args, 2);
        if (made != Py_None) {
            return Py_XNewRef(made);
        }
    }
    return SG_CALL_METHOD(state, _method, self, method, by_program);
}

PyObject *sg_capture_callee(sg_capture *self, PyObject *function, bool by_program) {
    const sg_state *state = self->base.state;
    PyObject *flag = by_program ? Py_True : Py_False;
    if (PyMethod_Check(function)) {
        return method_callee(self, function, flag);
    }
    SG_OWNED known = NULL;
    int found =
        sg_fields_look_up_id(by_program ? self->callees : self->library_callees, function, &known);
    if (found <= 0) {
        return found < 0 ? NULL : SG_CALL_METHOD(state, _resolve, self, function, flag);
    }
    if (!PyTuple_Check(known) || PyTuple_GET_SIZE(known) != KNOWN_COUNT) {
        return PyErr_Format(PyExc_TypeError, "a known callee must be a tuple of three");
    }
    PyObject *callee = PyTuple_GET_ITEM(known, KNOWN_CALLEE);
    if (PyTuple_GET_ITEM(known, KNOWN_IS_A_PACKAGES) != Py_True || self->in_package == Py_True) {
        return Py_NewRef(callee);
    }
    SG_OWNED enter = PyObject_GetAttr((PyObject *)self, SG_ID(state, _in_package));
    return SG_CALL(state->imported[SG_IMPORTED_PARTIAL], enter, callee);
}

static PyObject *capture_callee(sg_capture *self, PyObject *function) {
    return sg_capture_callee(self, function, true);
}

static PyObject *capture_library_callee(sg_capture *self, PyObject *function) {
    return sg_capture_callee(self, function, false);
}

static PyObject *capture_call_library(sg_capture *self, PyObject *const *args, Py_ssize_t count,
                                      PyObject *keywords) {
    const sg_state *state = self->base.state;
    if (count < 2) {
        return PyErr_Format(PyExc_TypeError, "expected a library and a function");
    }
    PyObject *library = args[0], *function = args[1];
    Py_ssize_t total = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    int are_inert = 1;
    for (Py_ssize_t i = 2; are_inert > 0 && i < total; i++) {
        are_inert = sg_fields_contain(self->inert, Py_TYPE(args[i]));
    }
    if (are_inert > 0 && library == self->direct_library) {
        return PyObject_Vectorcall(function, args + 2, (size_t)count - 2, keywords);
    }
    SG_OWNED given = are_inert < 0 ? NULL : sg_arguments_tuple(args + 2, count - 2);
    SG_OWNED named = given ? sg_arguments_dict(args + count, keywords) : NULL;
    return are_inert ? SG_CALL_METHOD(state, call, library, function, given, named)
                     : SG_CALL_METHOD(state, _call_prepared, self, library, function, given, named);
}

static PyMemberDef members[] = {
    SG_DICT_FIELD(sg_capture, callees),     SG_DICT_FIELD(sg_capture, library_callees),
    SG_DICT_FIELD(sg_capture, _followed),   SG_DICT_FIELD(sg_capture, _array_libraries),
    SG_FIELD(sg_capture, outside),          SG_FIELD(sg_capture, inert),
    SG_FIELD(sg_capture, plain_attributes), SG_FIELD(sg_capture, own_operands),
    SG_FIELD(sg_capture, _operations),      SG_FIELD(sg_capture, in_package),
    SG_FIELD(sg_capture, direct_library),   {0},
};

static PyMethodDef methods[] = {
    {"is_followed", SG_METHOD(capture_is_followed), METH_O,
     "is_followed($self, cls, /)\n--\n\n"
     "Whether it, or one of its bases, is written in code that is followed."},
    {"array_library", SG_METHOD(capture_array_library), METH_O,
     "array_library($self, value, /)\n--\n\nThe library that deals with all that is done to it, or "
     "None."},
    {"is_array", SG_METHOD(capture_is_array), METH_O,
     "is_array($self, value, /)\n--\n\nWhether it has such a library."},
    {"load", SG_METHOD(capture_load), METH_O,
     "load($self, name, /)\n--\n\nA global of the calling function, or a builtin."},
    {"read_global", SG_METHOD(capture_read_global), METH_FASTCALL,
     "read_global($self, namespace, name, /)\n--\n\nOne of these globals, or a builtin."},
    {"cell", SG_METHOD(capture_cell), METH_O,
     "cell($self, read, /)\n--\n\nThe variable that this closure reads."},
    {"attribute", SG_METHOD(sg_capture_attribute), METH_FASTCALL,
     "attribute($self, value, name, /)\n--\n\n`getattr(value, name)`."},
    {"find", SG_METHOD(sg_capture_find), METH_FASTCALL,
     "find($self, value, name, holder, /)\n--\n\n"
     "`__getattribute__` as it is written in C, with MISSING in place of an error."},
    {"binary", SG_METHOD(capture_binary), METH_FASTCALL,
     "binary($self, name, left, right, /)\n--\n\n`name` is that of the operator's syntax."},
    {"item", SG_METHOD(capture_item), METH_FASTCALL,
     "item($self, holder, key, /)\n--\n\n`holder[key]`."},
    {"truth", SG_METHOD(capture_truth), METH_O, "truth($self, value, /)\n--\n\n`bool(value)`."},
    {"callee", SG_METHOD(capture_callee), METH_O,
     "callee($self, function, /)\n--\n\nWhat the program calls in its place."},
    {"library_callee", SG_METHOD(capture_library_callee), METH_O,
     "library_callee($self, function, /)\n--\n\nWhat the libraries' own code calls in its place."},
    {"array_method", SG_METHOD(capture_array_method), METH_FASTCALL,
     "array_method($self, method, owner, /)\n--\n\n"
     "What to call in place of a bound method. None unless its owner is an array."},
    {"call_library", SG_METHOD(capture_call_library), METH_FASTCALL | METH_KEYWORDS,
     "call_library($self, library, function, /, *args, **kwargs)\n--\n\n"
     "Call one of an array library's functions."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "One run of a function under the hooks."},
    {Py_tp_new, sg_fields_new},
    {Py_tp_methods, methods},
    SG_FIELD_SLOTS(members),
    {0},
};

PyType_Spec sg_capture_spec = {
    .name = "shapeguard._C.Capture",
    .basicsize = sizeof(sg_capture),
    .flags = SG_BASE_TYPE,
    .slots = slots,
};
