/* An operator or a method of the NumPy proxies, which hands its call to the proxy's trace. */
#include "python/fields.h"
#include "python/objects.h"
#include "python/tracing/tracing.h"

typedef enum { METHOD, UNARY, BINARY, REFLECTED, FORM_COUNT } call_form;

typedef struct {
    sg_fields base;
    vectorcallfunc vectorcall;
    PyObject *target, *table;
    call_form form;
    bool is_by_name; /* as in `a.__add__(b)`, where Python itself holds the operands */
} proxy_method;

/* NumPy's way for an operand to ask that its own reflected method be called. */
static int opts_out(const sg_state *state, PyObject *operand) {
    SG_OWNED protocol = NULL;
#if PY_VERSION_HEX < 0x030D0000
    int found = _PyObject_LookupAttr(operand, SG_ID(state, __array_ufunc__), &protocol);
#else
    int found = PyObject_GetOptionalAttr(operand, SG_ID(state, __array_ufunc__), &protocol);
#endif
    return found < 0 ? -1 : protocol == Py_None;
}

static PyObject *method_call(PyObject *object, PyObject *const *args, size_t flagged_count,
                             PyObject *keywords) {
    const proxy_method *self = (proxy_method *)object;
    const sg_state *state = self->base.state;
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    bool has_keywords = keywords != NULL && PyTuple_GET_SIZE(keywords) > 0;
    if (self->form == METHOD ? count < 1 : has_keywords || count != 1 + (self->form != UNARY)) {
        return PyErr_Format(PyExc_TypeError, "wrong arguments for %R of an array", self->target);
    }
    bool is_binary = self->form == BINARY || self->form == REFLECTED;
    int left = self->form == REFLECTED;
    int temporaries =
        is_binary && !self->is_by_name ? sg_temporaries_among(args[left], args[!left]) : 0;
    int declines = self->form == BINARY ? opts_out(state, args[1]) : 0;
    if (declines != 0) {
        return declines < 0 ? NULL : Py_NewRef(Py_NotImplemented);
    }
    SG_OWNED trace = PyObject_GetAttr(args[0], SG_ID(state, _trace));
    SG_OWNED named = trace ? sg_arguments_dict(args + count, keywords) : NULL;
    if (named == NULL) {
        return NULL;
    }
    SG_OWNED given = self->form == REFLECTED ? PyTuple_Pack(2, args[1], args[0])
                                             : sg_arguments_tuple(args, count);
    if (self->form == METHOD) {
        return SG_CALL_METHOD(state, call_function, trace, self->target, given, named);
    }
    SG_OWNED op = given ? PyObject_GetItem(self->table, self->target) : NULL;
    PyObject *result = SG_CALL_METHOD(state, call, trace, op, given, named);
    return is_binary ? sg_temporaries_note(state, result, args[left], args[!left], temporaries)
                     : result;
}

static proxy_method *make(PyTypeObject *type, PyObject *target, PyObject *table, call_form form) {
    proxy_method *self = (proxy_method *)sg_object_new_callable(type, method_call);
    if (self != NULL) {
        self->base.state = PyType_GetModuleState(type);
        self->target = Py_NewRef(target);
        self->table = Py_NewRef(table);
        self->form = form;
    }
    return self;
}

static PyObject *method_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    static const char *const FORMS[FORM_COUNT] = {"method", "unary", "binary", "reflected"};
    const char *name = NULL;
    PyObject *target = NULL, *table = NULL;
    if (!PyArg_ParseTuple(args, "sOO!:ProxyMethod", &name, &target, &PyDict_Type, &table)) {
        return NULL;
    }
    int form = 0;
    while (form < FORM_COUNT && strcmp(name, FORMS[form]) != 0) {
        form++;
    }
    if (form == FORM_COUNT) {
        return PyErr_Format(PyExc_ValueError, "a method has no form '%s'", name);
    }
    return (PyObject *)make(type, target, table, (call_form)form);
}

static PyObject *method_bind(proxy_method *self, PyObject *instance, PyObject *Py_UNUSED(owner)) {
    if (instance == NULL || instance == Py_None) {
        return Py_NewRef(self);
    }
    if (self->form != BINARY && self->form != REFLECTED) {
        return PyMethod_New((PyObject *)self, instance);
    }
    proxy_method *by_name = make(Py_TYPE(self), self->target, self->table, self->form);
    if (by_name == NULL) {
        return NULL;
    }
    by_name->is_by_name = true;
    SG_OWNED function = (PyObject *)by_name;
    return PyMethod_New(function, instance);
}

static PyObject *get_name(proxy_method *self, void *Py_UNUSED(closure)) {
    return PyUnicode_Check(self->target)
               ? Py_NewRef(self->target)
               : PyObject_GetAttr(self->target, self->base.state->strings[SG_STRING_DUNDER_NAME]);
}

static PyMemberDef members[] = {
    {"target", T_OBJECT_EX, offsetof(proxy_method, target), READONLY, NULL},
    {"table", T_OBJECT_EX, offsetof(proxy_method, table), READONLY, NULL},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(proxy_method, vectorcall), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"__name__", (getter)get_name, NULL, NULL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "ProxyMethod(form, target, table, /)\n--\n\n"
                "A method that records `target`, whose operation `table` will hold by then."},
    {Py_tp_new, method_new},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_descr_get, method_bind},
    {Py_tp_getset, properties},
    SG_FIELD_SLOTS(members),
    {0},
};

PyType_Spec sg_proxy_method_spec = {
    .name = "shapeguard._C.ProxyMethod",
    .basicsize = sizeof(proxy_method),
    .flags = SG_FINAL_TYPE | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .slots = slots,
};
