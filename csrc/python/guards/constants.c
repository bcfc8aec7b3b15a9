#include "python/guards/constants.h"

#include <string.h>

static bool same_bits(double a, double b) {
    uint64_t first = 0, second = 0;
    memcpy(&first, &a, sizeof first);
    memcpy(&second, &b, sizeof second);
    return first == second;
}

/* Steals both. */
static int match_parts(const sg_checks_state *checks, PyObject *expected, PyObject *actual) {
    int matches = actual ? sg_constants_match(checks, expected, actual) : -1;
    Py_XDECREF(expected);
    Py_XDECREF(actual);
    return matches;
}

static int match_tuples(const sg_checks_state *checks, PyObject *expected, PyObject *actual) {
    if (Py_EnterRecursiveCall(" while comparing an argument")) {
        return -1;
    }
    int matches = PyTuple_GET_SIZE(expected) == PyTuple_GET_SIZE(actual);
    for (Py_ssize_t i = 0; matches > 0 && i < PyTuple_GET_SIZE(expected); i++) {
        matches =
            sg_constants_match(checks, PyTuple_GET_ITEM(expected, i), PyTuple_GET_ITEM(actual, i));
    }
    Py_LeaveRecursiveCall();
    return matches;
}

/* The tuple of all that tells one such value from another, or None for other values. */
static PyObject *parts_of(const sg_checks_state *checks, PyObject *value) {
    if (PyComplex_CheckExact(value)) {
        return Py_BuildValue("(dd)", PyComplex_RealAsDouble(value), PyComplex_ImagAsDouble(value));
    }
    if (PySlice_Check(value)) {
        const PySliceObject *slice = (PySliceObject *)value;
        return PyTuple_Pack(3, slice->start, slice->stop, slice->step);
    }
    if (PyRange_Check(value)) {
        return PyObject_Repr(value);
    }
    if (PyObject_TypeCheck(value, checks->numpy_scalar)) {
        PyObject *dtype = PyObject_GetAttr(value, checks->names[SG_NAME_DTYPE]);
        PyObject *bytes = dtype ? PyObject_CallMethod(value, "tobytes", NULL) : NULL;
        return Py_BuildValue("(NN)", dtype, bytes);
    }
    /* The order in which a set is walked depends on its history. */
    return PyAnySet_CheckExact(value) ? PySequence_Tuple(value) : Py_NewRef(Py_None);
}

int sg_constants_match(const sg_checks_state *checks, PyObject *expected, PyObject *actual) {
    if (expected == actual || !Py_IS_TYPE(actual, Py_TYPE(expected))) {
        return expected == actual;
    }
    if (PyFloat_Check(expected)) {
        return same_bits(PyFloat_AS_DOUBLE(expected), PyFloat_AS_DOUBLE(actual));
    }
    if (PyTuple_Check(expected)) {
        return match_tuples(checks, expected, actual);
    }
    if (!PyLong_CheckExact(expected) && !PyUnicode_CheckExact(expected)) {
        PyObject *parts = parts_of(checks, expected);
        if (parts != Py_None) {
            return match_parts(checks, parts, parts ? parts_of(checks, actual) : NULL);
        }
        Py_DECREF(parts);
    }
    int equal = PyObject_RichCompareBool(expected, actual, Py_EQ);
    return equal < 0 ? sg_checks_swallow_error() : equal;
}

int sg_constants_match_keys(const sg_checks_state *checks, PyObject *keys, PyObject *mapping) {
    Py_ssize_t count = PyTuple_GET_SIZE(keys);
    if (!PyDict_CheckExact(mapping)) {
        /* A subclass may keep an order of its own. */
        Py_ssize_t length = PyObject_Length(mapping);
        if (length != count || count == 0) {
            return length < 0 ? sg_checks_swallow_error() : length == count;
        }
        PyObject *actual = PySequence_Tuple(mapping);
        return actual ? match_parts(checks, Py_NewRef(keys), actual) : sg_checks_swallow_error();
    }
    int matches = PyDict_GET_SIZE(mapping) == count;
    for (Py_ssize_t i = 0, cursor = 0; matches > 0 && i < count; i++) {
        PyObject *key = NULL;
        matches = PyDict_Next(mapping, &cursor, &key, NULL);
        if (matches && key != PyTuple_GET_ITEM(keys, i)) {
            matches = match_parts(checks, Py_NewRef(PyTuple_GET_ITEM(keys, i)), Py_NewRef(key));
        }
    }
    return matches > 0 ? PyDict_GET_SIZE(mapping) == count : matches;
}
