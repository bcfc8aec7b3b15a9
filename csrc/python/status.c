/* The exception for each status of the core. */
#include "python/module.h"

#include "expr/expr.h"

PyObject *sg_status_raise(sg_state *state, sg_status status) {
    PyObject *unsupported = state->errors[SG_ERROR_UNSUPPORTED];
    if (PyErr_Occurred()) {
        return NULL;
    }
    switch (status) {
    case SG_NO_MEMORY:
        return PyErr_NoMemory();
    case SG_OVERFLOW:
        return PyErr_Format(unsupported,
                            "an integer in a symbolic expression must be below 2**127 in size");
    case SG_TOO_DEEP:
        return PyErr_Format(unsupported, "a symbolic expression may nest at most %d deep",
                            SG_MAX_DEPTH);
    case SG_TOO_LARGE:
        return PyErr_Format(unsupported,
                            "a symbolic expression is too large: the limits are %d terms in a sum, "
                            "%d from multiplying out, %d factors in a product, %lu MiB of text "
                            "and %lu MiB for one ShapeEnv",
                            SG_MAX_TERMS, SG_MAX_EXPANSION, SG_MAX_DEGREE, SG_MAX_TEXT >> 20,
                            SG_MAX_ARENA >> 20);
    case SG_ZERO_DIVISION:
        return PyErr_Format(PyExc_ZeroDivisionError, "division by zero");
    case SG_DOMAIN:
        return PyErr_Format(PyExc_ValueError, "math domain error");
    case SG_RANGE:
        return PyErr_Format(PyExc_OverflowError, "math range error");
    case SG_NO_VALUE:
        return PyErr_Format(state->errors[SG_ERROR_DATA_DEPENDENT],
                            "the value of a symbol is needed, but it depends on data");
    case SG_BAD_HINTS:
        return PyErr_Format(state->errors[SG_ERROR_RUNTIME_ASSERT],
                            "the example values cannot be right: they contradict an earlier check, "
                            "or make an earlier operation on sizes fail");
    case SG_FROZEN:
        return PyErr_Format(state->errors[SG_ERROR_BASE],
                            "this ShapeEnv is frozen, so it takes no new guard, runtime assert or "
                            "symbol. A symbolic value cannot be used once its trace has ended.");
    default:
        return PyErr_Format(PyExc_SystemError, "status %d has no exception", (int)status);
    }
}
