/* The core's numbers to and from Python's. */
#include "python/module.h"

PyObject *sg_int_to_python(sg_int value) {
    char buffer[SG_INT_TEXT_SIZE];
    return sg_int_is_small(value) ? PyLong_FromLongLong((long long)value)
                                  : PyLong_FromString(sg_int_format(value, buffer), NULL, 10);
}

PyObject *sg_value_to_python(sg_value value) {
    return value.type == SG_TYPE_INT    ? sg_int_to_python(value.integer)
           : value.type == SG_TYPE_BOOL ? PyBool_FromLong(value.integer != 0)
                                        : PyFloat_FromDouble(value.real);
}

int sg_int_from_python(sg_state *state, PyObject *object, sg_int *value) {
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) {
        return *value == -1 && PyErr_Occurred() ? -1 : 0;
    }
    PyObject *bits = PyLong_FromLong(64);
    PyObject *upper = bits ? PyLong_Type.tp_as_number->nb_rshift(object, bits) : NULL;
    Py_XDECREF(bits);
    if (!upper) {
        return -1;
    }
    sg_uint high = (sg_uint)(sg_int)PyLong_AsLongLongAndOverflow(upper, &overflow);
    Py_DECREF(upper);
    *value = (sg_int)(high << 64 | PyLong_AsUnsignedLongLongMask(object));
    if (overflow || *value < -SG_INT_MAX) {
        sg_status_raise(state, SG_OVERFLOW);
        return -1;
    }
    return 0;
}
