/* Records a call whose result the memo knows, as the base of shapeguard.adapters.numpy.trace.Trace.
 * That has the methods for a miss, and for a call that does more than give a new value. */
#include "python/fields.h"
#include "python/tracing/tracing.h"

/* The fields of shapeguard.adapters.numpy.prediction.Prediction. */
enum { VAL, WRITTEN, RETURNED, IS_NEW, PLAIN, PREDICTION_FIELDS };

/* The fields of shapeguard.adapters.numpy.trace._Parts. */
enum {
    SCANNING,
    RUNNING,
    ERRSTATE,
    WARNINGS,
    BY_TARGET,
    NO_RULE,
    FLAT,
    ARRAY_META,
    ARRAY_CLASSES,
    ARRAY_PROXY,
    SCALAR_PROXY,
    RANDOM_PROXY,
    PART_COUNT
};

typedef struct {
    sg_fields base;
    PyObject *_predictions;
    PyObject *recorder, *_parts, *_outer_errstate;
} numpy_trace;

#define PART(name) PyTuple_GET_ITEM(parts, name)

static PyObject *held_tuple(PyObject *value, Py_ssize_t size, const char *what) {
    if (value != NULL && !(PyTuple_Check(value) && PyTuple_GET_SIZE(value) == size)) {
        return PyErr_Format(PyExc_TypeError, "expected %s", what);
    }
    return sg_fields_held(value);
}

static PyObject *parts_of(const numpy_trace *self) {
    return held_tuple(self->_parts, PART_COUNT, "the parts of the NumPy front end");
}

/* What the memo's key begins with. A filter may have made an error of a warning of the call. */
static PyObject *head_of(const sg_state *state, PyObject *parts, PyObject *op) {
    SG_OWNED filters = PyObject_GetAttr(PART(WARNINGS), SG_ID(state, filters));
    Py_ssize_t count = filters ? PyObject_Length(filters) : -1;
    SG_OWNED number = count < 0 ? NULL : PyLong_FromSsize_t(count);
    return number ? PyTuple_Pack(2, op, number) : NULL;
}

/* `call` is the op, the args and the kwargs. */
static PyObject *predict(numpy_trace *self, PyObject *parts, PyObject *const *call,
                         sg_scanned *scanned) {
    const sg_state *state = self->base.state;
    SG_OWNED head = head_of(state, parts, call[0]);
    if (head == NULL ||
        sg_scan(PART(SCANNING), (PyObject *)self, head, call[1], call[2], NULL, scanned) < 0) {
        return NULL;
    }
    SG_OWNED prediction = NULL;
    if (sg_fields_look_up(self->_predictions, scanned->key, &prediction) == 0) {
        prediction = SG_CALL_METHOD(state, _predict, self, call[0], call[1], call[2], scanned->key);
    }
    return held_tuple(prediction, PREDICTION_FIELDS, "a Prediction");
}

/* With NoRule set. */
static PyObject *call_untraced(numpy_trace *self, PyObject *const *call) {
    SG_OWNED error_type = NULL;
    SG_OWNED error = NULL;
    SG_OWNED traceback = NULL;
    PyErr_Fetch(&error_type, &error, &traceback);
    PyErr_NormalizeException(&error_type, &error, &traceback);
    return SG_CALL_METHOD(self->base.state, _call_untraced, self, call[0], call[1], call[2], error);
}

static PyObject *target_now(numpy_trace *self, PyObject *parts, PyObject *op) {
    SG_OWNED target = PyObject_GetAttr(op, SG_ID(self->base.state, target));
    SG_OWNED errstate = NULL;
    if (target == NULL || PyContextVar_Get(PART(ERRSTATE), NULL, &errstate) < 0) {
        return NULL;
    }
    return errstate == self->_outer_errstate
               ? Py_NewRef(target)
               : SG_CALL_METHOD(self->base.state, under_errstate, self, target);
}

static bool only_gives_a_value(PyObject *const *predicted, PyObject *draws) {
    return PyTuple_Check(predicted[WRITTEN]) && PyTuple_GET_SIZE(predicted[WRITTEN]) == 0 &&
           PyFrozenSet_Check(predicted[PLAIN]) && PySet_GET_SIZE(predicted[PLAIN]) == 0 &&
           predicted[RETURNED] == Py_None && draws == Py_False;
}

static PyObject *record(numpy_trace *self, PyObject *parts, PyObject *const *call,
                        const sg_scanned *scanned, PyObject *prediction) {
    const sg_state *state = self->base.state;
    PyObject *const *predicted = &PyTuple_GET_ITEM(prediction, 0);
    SG_OWNED target = target_now(self, parts, call[0]);
    PyObject *kind = target && PyUnicode_CheckExact(target) ? SG_ID(state, call_method)
                                                            : SG_ID(state, call_function);
    SG_OWNED node = SG_CALL_METHOD(state, call, self->recorder, target, scanned->args,
                                   scanned->kwargs, predicted[VAL], kind);
    SG_OWNED draws = node ? PyObject_GetAttr(call[0], SG_ID(state, draws)) : NULL;
    if (draws == NULL) {
        return NULL;
    }
    return only_gives_a_value(predicted, draws)
               ? SG_CALL_METHOD(state, wrap, self, node, predicted[VAL], predicted[IS_NEW])
               : SG_CALL_METHOD(state, _finish_call, self, call[0], call[1], call[2], node,
                                prediction);
}

static PyObject *trace_call(numpy_trace *self, PyObject *const *args, Py_ssize_t count) {
    const sg_state *state = self->base.state;
    SG_OWNED parts = sg_has_arguments(count, 3) ? parts_of(self) : NULL;
    SG_OWNED running = parts ? PyObject_GetAttr(PART(RUNNING), SG_ID(state, trace)) : NULL;
    if (running != (PyObject *)self) {
        return running ? SG_CALL_METHOD(state, _refuse_foreign, self) : NULL;
    }
    sg_scanned scanned = {0};
    SG_OWNED prediction = predict(self, parts, args, &scanned);
    PyObject *result = NULL;
    if (prediction != NULL) {
        result = record(self, parts, args, &scanned, prediction);
    } else if (PyErr_ExceptionMatches(PART(NO_RULE))) {
        result = call_untraced(self, args);
    }
    sg_scanned_clear(&scanned);
    return result;
}

/* `call` is the function, the args and the kwargs. */
static int needs_respelling(const sg_state *state, PyObject *parts, PyObject *const *call) {
    if (!PyTuple_Check(call[1])) {
        return 1;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(call[1]); i++) {
        if ((PyObject *)Py_TYPE(PyTuple_GET_ITEM(call[1], i)) == PART(FLAT)) {
            return 1;
        }
    }
    return sg_fields_contain(call[2], SG_ID(state, copy));
}

static PyObject *trace_call_function(numpy_trace *self, PyObject *const *args, Py_ssize_t count) {
    const sg_state *state = self->base.state;
    SG_OWNED parts = sg_has_arguments(count, 3) ? parts_of(self) : NULL;
    int is_unusual = parts ? needs_respelling(state, parts, args) : -1;
    if (is_unusual < 0) {
        return NULL;
    }
    PyObject *const *given = args + 1;
    SG_OWNED respelled = NULL;
    if (is_unusual) {
        SG_OWNED pair = SG_CALL_METHOD(state, _in_usual_form, self, given[0], given[1]);
        respelled = held_tuple(pair, 2, "args and kwargs");
        if (respelled == NULL) {
            return NULL;
        }
        given = &PyTuple_GET_ITEM(respelled, 0);
    }
    SG_OWNED op = NULL;
    return sg_fields_look_up(PART(BY_TARGET), args[0], &op) == 0
               ? SG_CALL_METHOD(state, _call_unlisted, self, args[0], given[0], given[1])
               : SG_CALL_METHOD(state, call, self, op, given[0], given[1]);
}

static PyObject *proxy_class(const sg_state *state, PyObject *parts, PyObject *meta) {
    SG_OWNED cls = PyObject_GetAttr(meta, SG_ID(state, cls));
    int is_array = sg_fields_contain(PART(ARRAY_CLASSES), cls);
    if (is_array != 0) {
        return is_array < 0 ? NULL : Py_NewRef(PART(ARRAY_PROXY));
    }
    SG_OWNED dtype = PyObject_GetAttr(meta, SG_ID(state, dtype));
    return dtype ? Py_NewRef(PART(dtype == Py_None ? RANDOM_PROXY : SCALAR_PROXY)) : NULL;
}

static PyObject *new_proxy(numpy_trace *self, PyObject *cls, PyObject *node, PyObject *meta) {
    const sg_state *state = self->base.state;
    PyTypeObject *type = (PyTypeObject *)cls;
    if (!PyType_Check(cls) || !PyType_IsSubtype(type, state->classes[SG_CLASS_NUMPY_PROXY])) {
        return PyErr_Format(PyExc_TypeError, "expected a class of proxies");
    }
    sg_numpy_proxy *proxy = (sg_numpy_proxy *)type->tp_alloc(type, 0);
    if (proxy != NULL) {
        proxy->base.state = state;
        proxy->_trace = Py_NewRef(self);
        proxy->_node = Py_NewRef(node);
        proxy->_meta = Py_NewRef(meta);
    }
    return (PyObject *)proxy;
}

static PyObject *trace_wrap(numpy_trace *self, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords) {
    static const char *const names[] = {"node", "val", "is_new", NULL};
    static const sg_signature signature = {"wrap", names, 2, 3};
    const sg_state *state = self->base.state;
    PyObject *given[] = {NULL, NULL, Py_False};
    SG_OWNED parts =
        sg_arguments_parse(&signature, args, count, keywords, given) < 0 ? NULL : parts_of(self);
    if (parts == NULL) {
        return NULL;
    }
    PyObject *node = given[0], *val = given[1];
    if ((PyObject *)Py_TYPE(val) != PART(ARRAY_META)) {
        return SG_CALL_METHOD(state, _wrap_other, self, node, val, given[2]);
    }
    if (given[2] == Py_True &&
        sg_status_of(SG_CALL_METHOD(state, bind_sizes, self->recorder, node)) < 0) {
        return NULL;
    }
    SG_OWNED cls = proxy_class(state, parts, val);
    return cls ? new_proxy(self, cls, node, val) : NULL;
}

static PyMemberDef members[] = {
    SG_DICT_FIELD(numpy_trace, _predictions),
    SG_FIELD(numpy_trace, recorder),
    SG_FIELD(numpy_trace, _parts),
    SG_FIELD(numpy_trace, _outer_errstate),
    {0},
};

static PyMethodDef methods[] = {
    {"call", SG_METHOD(trace_call), METH_FASTCALL,
     "call($self, op, args, kwargs, /)\n--\n\nRecord an operation, and give its result."},
    {"call_function", SG_METHOD(trace_call_function), METH_FASTCALL,
     "call_function($self, function, args, kwargs, /)\n--\n\n"
     "The same for any of NumPy's functions, or for the name of a method."},
    {"wrap", SG_METHOD(trace_wrap), METH_FASTCALL | METH_KEYWORDS,
     "wrap($self, /, node, val, is_new=False)\n--\n\n"
     "What the user's code gets for a result. With `is_new`, its symbols are bound to it."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "The memo of one NumPy trace."},
    {Py_tp_new, sg_fields_new},
    {Py_tp_methods, methods},
    SG_FIELD_SLOTS(members),
    {0},
};

PyType_Spec sg_numpy_trace_spec = {
    .name = "shapeguard._C.NumpyTrace",
    .basicsize = sizeof(numpy_trace),
    .flags = SG_BASE_TYPE,
    .slots = slots,
};
