/* Notes what NumPy goes by when an operator writes over an operand: that nothing else holds it.
 * shapeguard/adapters/numpy/elision.py reads the notes. */
#include "python/fields.h"
#include "python/objects.h"
#include "python/tracing/tracing.h"

static sg_numpy_proxy *as_proxy(const sg_state *state, PyObject *object) {
    bool is_one = PyObject_TypeCheck(object, state->classes[SG_CLASS_NUMPY_PROXY]);
    return is_one ? (sg_numpy_proxy *)object : NULL;
}

static sg_node_object *node_of(const sg_state *state, const sg_numpy_proxy *proxy) {
    bool has_one = proxy != NULL && proxy->_trace != NULL && proxy->_node != NULL &&
                   sg_node_check(state, proxy->_node);
    sg_node_object *node = has_one ? (sg_node_object *)proxy->_node : NULL;
    bool is_whole =
        node && node->meta && PyDict_Check(node->meta) && node->args && PyTuple_Check(node->args);
    return is_whole ? node : NULL;
}

static bool is_temporary(PyObject *object) {
#if PY_VERSION_HEX >= 0x030E0000
    return PyUnstable_Object_IsUniqueReferencedTemporary(object);
#else
    return Py_REFCNT(object) == 1;
#endif
}

int sg_temporaries_among(PyObject *left, PyObject *right) {
    return (is_temporary(left) ? 1 : 0) | (is_temporary(right) ? 2 : 0);
}

/* Whether the call was recorded with this operand, and not by a special method of the user's. */
static bool stands_for(const sg_state *state, PyObject *argument, PyObject *operand) {
    const sg_numpy_proxy *proxy = as_proxy(state, operand);
    return proxy ? proxy->_node == argument
                 : !sg_node_check(state, argument) || PyObject_CheckBuffer(operand);
}

/* A real array becomes a constant, which no longer shows whether it owned its memory. */
static int may_own_memory(const sg_state *state, PyObject *argument, PyObject *operand) {
    if (as_proxy(state, operand) != NULL || !sg_node_check(state, argument)) {
        return sg_node_check(state, argument);
    }
    SG_OWNED base = PyObject_GetAttr(operand, SG_ID(state, base));
    return base ? base == Py_None : -1;
}

static int count_moment(const sg_state *state, PyObject *trace, PyObject *meta) {
    SG_OWNED before = PyObject_GetAttr(trace, SG_ID(state, moment));
    Py_ssize_t count = before ? PyLong_AsSsize_t(before) : -1;
    SG_OWNED now = PyErr_Occurred() ? NULL : PyLong_FromSize_t((size_t)count + 1);
    return now == NULL || PyObject_SetAttr(trace, SG_ID(state, moment), now) < 0
               ? -1
               : PyDict_SetItem(meta, SG_ID(state, moment), now);
}

static int note(const sg_state *state, PyObject *result, PyObject *const *operands, int found) {
    const sg_numpy_proxy *proxy = as_proxy(state, result);
    const sg_node_object *node = node_of(state, proxy);
    if (node == NULL || PyTuple_GET_SIZE(node->args) != 2) {
        return 0;
    }
    SG_OWNED args = Py_NewRef(node->args);
    SG_OWNED meta = Py_NewRef(node->meta);
    SG_OWNED trace = Py_NewRef(proxy->_trace);
    int kept = found & ~3;
    for (int i = 0; i < 2; i++) {
        if (!stands_for(state, PyTuple_GET_ITEM(args, i), operands[i])) {
            return 0;
        }
    }
    for (int i = 0; i < 2; i++) {
        int owns =
            found & (1 << i) ? may_own_memory(state, PyTuple_GET_ITEM(args, i), operands[i]) : 0;
        if (owns < 0) {
            return -1;
        }
        kept |= owns << i;
    }
    SG_OWNED bits = PyLong_FromLong(kept);
    if (bits == NULL || PyDict_SetItem(meta, SG_ID(state, temporaries), bits) < 0) {
        return -1;
    }
    return kept & 3 ? count_moment(state, trace, meta) : 0;
}

PyObject *sg_temporaries_note(const sg_state *state, PyObject *result, PyObject *left,
                              PyObject *right, int found) {
    if (result != NULL && note(state, result, (PyObject *const[]){left, right}, found) < 0) {
        Py_CLEAR(result);
    }
    return result;
}

/* The base of the proxies. */

static int note_release(PyObject *self) {
    const sg_state *state = ((sg_fields *)self)->state;
    const sg_node_object *node = node_of(state, (sg_numpy_proxy *)self);
    if (node == NULL) {
        return 0;
    }
    SG_OWNED meta = Py_NewRef(node->meta);
    SG_OWNED trace = Py_NewRef(((sg_numpy_proxy *)self)->_trace);
    SG_OWNED now = PyObject_GetAttr(trace, SG_ID(state, moment));
    int has_begun = now ? PyObject_IsTrue(now) : -1;
    return has_begun > 0 ? PyDict_SetItem(meta, SG_ID(state, released), now) : has_begun;
}

static void proxy_finalize(PyObject *self) {
    PyObject *type = NULL, *error = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    if (note_release(self) < 0) {
        PyErr_Clear(); /* as when a collection has cleared the trace, which is of no more use */
    }
    PyErr_Restore(type, error, traceback);
}

static PyMemberDef proxy_members[] = {
    SG_FIELD(sg_numpy_proxy, _trace),
    SG_FIELD(sg_numpy_proxy, _node),
    SG_FIELD(sg_numpy_proxy, _meta),
    {0},
};

static PyType_Slot proxy_slots[] = {
    {Py_tp_doc, "A stand-in, whose node keeps the moment at which the function let go of it."},
    {Py_tp_new, sg_fields_new},
    {Py_tp_finalize, proxy_finalize},
    SG_FIELD_SLOTS(proxy_members),
    {0},
};

PyType_Spec sg_numpy_proxy_spec = {
    .name = "shapeguard._C.NumpyProxy",
    .basicsize = sizeof(sg_numpy_proxy),
    .flags = SG_BASE_TYPE,
    .slots = proxy_slots,
};

/* An operator that passes through Python functions of ours, which hold its operands. */

typedef struct {
    sg_fields base;
    vectorcallfunc vectorcall;
    PyObject *function;
    int assumed;
} operator_call;

static PyObject *operator_run(PyObject *object, PyObject *const *args, size_t flagged_count,
                              PyObject *keywords) {
    const operator_call *self = (operator_call *)object;
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    int found = count < 2 ? 0 : sg_temporaries_among(args[count - 2], args[count - 1]);
    SG_OWNED function = sg_fields_held(self->function);
    if (function == NULL || Py_EnterRecursiveCall(" while tracing") != 0) {
        return NULL;
    }
    PyObject *result = PyObject_Vectorcall(function, args, count, keywords);
    Py_LeaveRecursiveCall();
    return count < 2 ? result
                     : sg_temporaries_note(self->base.state, result, args[count - 2],
                                           args[count - 1], found | self->assumed);
}

static PyObject *operator_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *function = NULL;
    int assumed = 0;
    if (!PyArg_ParseTuple(args, "O|i:OperatorCall", &function, &assumed)) {
        return NULL;
    }
    operator_call *self = (operator_call *)sg_object_new_callable(type, operator_run);
    if (self != NULL) {
        self->base.state = PyType_GetModuleState(type);
        self->function = Py_NewRef(function);
        self->assumed = assumed;
    }
    return (PyObject *)self;
}

static PyMemberDef operator_members[] = {
    {"function", T_OBJECT_EX, offsetof(operator_call, function), READONLY, NULL},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(operator_call, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot operator_slots[] = {
    {Py_tp_doc, "OperatorCall(function, assumed=0, /)\n--\n\n"
                "Calls `function`, which applies an operator to its last two arguments, and notes "
                "which of those nothing else held, with the bits of `assumed`."},
    {Py_tp_new, operator_new},
    {Py_tp_call, PyVectorcall_Call},
    SG_FIELD_SLOTS(operator_members),
    {0},
};

PyType_Spec sg_operator_call_spec = {
    .name = "shapeguard._C.OperatorCall",
    .basicsize = sizeof(operator_call),
    .flags = SG_FINAL_TYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = operator_slots,
};
