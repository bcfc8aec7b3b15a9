#include "python/guards/binder.h"

/* Binding. */

/* The parameter that a keyword names, or -1. Most keywords are interned, like the names. */
static Py_ssize_t find_parameter(const sg_binder *binder, PyObject *keyword) {
    Py_ssize_t end = binder->count - binder->takes_kwargs;
    Py_ssize_t skipped = binder->takes_args ? binder->positional : -1;
    for (Py_ssize_t i = binder->positional_only; i < end; i++) {
        if (PyTuple_GET_ITEM(binder->names, i) == keyword) {
            return i == skipped ? -1 : i;
        }
    }
    for (Py_ssize_t i = binder->positional_only; i < end; i++) {
        if (PyUnicode_Compare(PyTuple_GET_ITEM(binder->names, i), keyword) == 0) {
            return i == skipped ? -1 : i;
        }
    }
    return -1;
}

static int bind_positional(const sg_binder *binder, PyObject *const *args, Py_ssize_t count,
                           sg_bound *bound, PyObject **values) {
    Py_ssize_t named = Py_MIN(count, binder->positional);
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        values[i] = i < named ? args[i] : NULL;
    }
    if (!binder->takes_args) {
        if (count > named) {
            PyErr_Format(PyExc_TypeError, "too many positional arguments: takes %zd, got %zd",
                         binder->positional, count);
            return -1;
        }
        return 0;
    }
    values[binder->positional] = bound->args = PyTuple_New(count - named);
    if (values[binder->positional] == NULL) {
        return -1;
    }
    for (Py_ssize_t i = named; i < count; i++) {
        PyTuple_SET_ITEM(bound->args, i - named, Py_NewRef(args[i]));
    }
    return 0;
}

static int bind_keyword(const sg_binder *binder, PyObject *keyword, PyObject *value,
                        sg_bound *bound, PyObject **values) {
    Py_ssize_t index = find_parameter(binder, keyword);
    if (index < 0 && binder->takes_kwargs) {
        return PyDict_SetItem(bound->kwargs, keyword, value);
    }
    if (index < 0 || values[index] != NULL) {
        const char *fault = index < 0 ? "got an unexpected keyword" : "multiple values for";
        PyErr_Format(PyExc_TypeError, "%s argument %R", fault, keyword);
        return -1;
    }
    values[index] = value;
    return 0;
}

static int bind_defaults(const sg_binder *binder, Py_ssize_t start, PyObject **values) {
    for (Py_ssize_t i = start; i < binder->count; i++) {
        if (values[i] != NULL) {
            continue;
        }
        values[i] = PyTuple_GET_ITEM(binder->defaults, i);
        if (values[i] == binder->missing) {
            PyErr_Format(PyExc_TypeError, "missing a required argument: %R",
                         PyTuple_GET_ITEM(binder->names, i));
            return -1;
        }
    }
    return 0;
}

int sg_binder_bind_slowly(const sg_binder *binder, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords, sg_bound *bound) {
    PyObject **values = bound->in_place;
    if (binder->count > SG_BOUND_IN_PLACE) {
        values = bound->allocated = PyMem_New(PyObject *, binder->count);
    }
    if (values == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    bound->values = values;
    if (bind_positional(binder, args, count, bound, values) < 0) {
        return -1;
    }
    if (binder->takes_kwargs && binder->count > 0) {
        values[binder->count - 1] = bound->kwargs = PyDict_New();
        if (bound->kwargs == NULL) {
            return -1;
        }
    }
    for (Py_ssize_t i = 0; keywords != NULL && i < PyTuple_GET_SIZE(keywords); i++) {
        if (bind_keyword(binder, PyTuple_GET_ITEM(keywords, i), args[count + i], bound, values)) {
            return -1;
        }
    }
    return bind_defaults(binder, Py_MIN(count, binder->positional), values);
}

bool sg_binder_has_same_parts(const sg_binder *a, const sg_binder *b) {
    bool same = a->count == b->count && a->positional_only == b->positional_only &&
                a->positional == b->positional && a->takes_args == b->takes_args &&
                a->takes_kwargs == b->takes_kwargs && a->missing == b->missing;
    for (Py_ssize_t i = 0; same && i < a->count; i++) {
        same = PyTuple_GET_ITEM(a->names, i) == PyTuple_GET_ITEM(b->names, i) &&
               PyTuple_GET_ITEM(a->defaults, i) == PyTuple_GET_ITEM(b->defaults, i);
    }
    return same;
}

/* The type. */

static bool is_consistent(const sg_binder *binder) {
    bool consistent =
        binder->count == PyTuple_GET_SIZE(binder->defaults) && binder->positional_only >= 0 &&
        binder->positional_only <= binder->positional &&
        binder->positional <= binder->count - binder->takes_args - binder->takes_kwargs;
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        consistent &= PyUnicode_Check(PyTuple_GET_ITEM(binder->names, i)) != 0;
    }
    return consistent;
}

static PyObject *binder_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static const char *const parameters[] = {"names",           "defaults",   "missing",
                                             "positional_only", "positional", "takes_args",
                                             "takes_kwargs",    NULL};
    PyObject *names = NULL, *defaults = NULL, *missing = NULL;
    Py_ssize_t positional_only = 0, positional = 0;
    int takes_args = 0, takes_kwargs = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!O!Onnpp:Binder", (char **)parameters,
                                     &PyTuple_Type, &names, &PyTuple_Type, &defaults, &missing,
                                     &positional_only, &positional, &takes_args, &takes_kwargs)) {
        return NULL;
    }
    sg_binder *self = (sg_binder *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->count = PyTuple_GET_SIZE(names);
    self->positional_only = positional_only;
    self->positional = positional;
    self->takes_args = takes_args;
    self->takes_kwargs = takes_kwargs;
    self->names = Py_NewRef(names);
    self->defaults = Py_NewRef(defaults);
    self->missing = Py_NewRef(missing);
    if (!is_consistent(self)) {
        PyErr_SetString(PyExc_ValueError, "these parts make no signature");
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static int binder_traverse(sg_binder *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->defaults);
    Py_VISIT(self->missing);
    return 0;
}

static void binder_dealloc(sg_binder *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_DECREF(self->names);
    Py_DECREF(self->defaults);
    Py_DECREF(self->missing);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyType_Slot slots[] = {
    {Py_tp_doc, "A signature, ready for binding calls. Made by `checks.binder_for`."},
    {Py_tp_new, binder_new},
    {Py_tp_traverse, binder_traverse},
    {Py_tp_dealloc, binder_dealloc},
    {0},
};

PyType_Spec sg_binder_spec = {
    .name = "shapeguard._C.Binder",
    .basicsize = sizeof(sg_binder),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
