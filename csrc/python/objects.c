#include "python/objects.h"

PyObject *sg_object_new_callable(PyTypeObject *type, vectorcallfunc vectorcall) {
#if PY_VERSION_HEX < 0x030C0000
    /* From 3.12 on, such a subclass inherits this flag. */
    if (type->tp_call == PyVectorcall_Call) {
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
#endif
    PyObject *self = type->tp_alloc(type, 0);
    if (self != NULL) {
        *(vectorcallfunc *)((char *)self + type->tp_vectorcall_offset) = vectorcall;
    }
    return self;
}

void sg_object_dealloc(PyObject *self, inquiry clear) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    clear(self);
    type->tp_free(self);
    Py_DECREF(type);
}

PyObject *sg_object_refuse_use(const void *self) {
    return PyErr_Format(PyExc_TypeError, "this %s is not initialised", Py_TYPE(self)->tp_name);
}

int sg_object_refuse_init(const void *self) {
    PyErr_Format(PyExc_TypeError, "this %s is initialised already", Py_TYPE(self)->tp_name);
    return -1;
}
