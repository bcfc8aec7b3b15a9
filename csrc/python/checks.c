#include "python/checks.h"

#include "python/arrays/reader.h"
#include "python/arrays/tensor_guards.h"
#include "python/arrays/torch_modes.h"
#include "python/guards/binder.h"
#include "python/guards/cache.h"
#include "python/guards/guarded_call.h"
#include "python/guards/program.h"
#include "python/watch/watch.h"

static const char *const NAMES[SG_NAME_COUNT] = {
    "dtype", "device", "layout", "requires_grad", "shape", "strides", "stride", "storage_offset",
};

static PyMethodDef functions[] = {
    {"lower", sg_lowering_lower, METH_VARARGS,
     "lower($module, env, known, uses, /)\n--\n\n"
     "Straight-line code for the expressions in `uses` and for the runtime asserts."},
    {"set_torch_modes", sg_modes_set, METH_VARARGS,
     "set_torch_modes($module, grad, inference, autocast, default_dtype, float32, "
     "autocast_keys=0, /)\n--\n\n"
     "Names the getters of torch's modes, which a check may then read without calling them."},
    {"read_torch_mode", sg_modes_read, METH_O,
     "read_torch_mode($module, getter, /)\n--\n\n"
     "What a check takes `getter()` to give, or None if it would call it."},
    {"_use_fast_readers", sg_reader_switch, METH_O,
     "_use_fast_readers($module, enabled, /)\n--\n\n"
     "Choose how arrays are read. Gives the classes that are now read directly."},
    {0},
};

static int find_numpy(sg_checks_state *checks) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    if (numpy == NULL) {
        return -1;
    }
    checks->ndarray = sg_reader_class(numpy, "ndarray");
    checks->numpy_scalar = checks->ndarray ? sg_reader_class(numpy, "generic") : NULL;
    Py_DECREF(numpy);
    checks->fast_ndarray = checks->ndarray;
    checks->fast_readers = true;
    return checks->numpy_scalar ? 0 : -1;
}

int sg_checks_exec(PyObject *module) {
    sg_checks_state *checks = sg_module_state(module)->checks = PyMem_Calloc(1, sizeof *checks);
    if (checks == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (int i = 0; i < SG_NAME_COUNT; i++) {
        checks->names[i] = PyUnicode_InternFromString(NAMES[i]);
        if (checks->names[i] == NULL) {
            return -1;
        }
    }
    PyType_Spec *const specs[SG_CHECKS_CLASS_COUNT] = {
        &sg_tensor_guards_spec, &sg_binder_spec, &sg_program_spec,
        &sg_guarded_call_spec,  &sg_cache_spec,
    };
    for (int i = 0; i < SG_CHECKS_CLASS_COUNT; i++) {
        checks->classes[i] = sg_module_add_type(module, specs[i]);
        if (checks->classes[i] == NULL) {
            return -1;
        }
    }
    if (find_numpy(checks) < 0 || sg_watch_exec(module) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}

int sg_checks_traverse(sg_state *state, visitproc visit, void *arg) {
    sg_checks_state *checks = state->checks;
    if (checks != NULL) {
        Py_VISIT(checks->tensor);
        Py_VISIT(checks->parameter);
        Py_VISIT(checks->torch_modes);
        for (int i = 0; i < SG_CHECKS_CLASS_COUNT; i++) {
            Py_VISIT(checks->classes[i]);
        }
    }
    return 0;
}

void sg_checks_clear(sg_state *state) {
    sg_checks_state *checks = state->checks;
    if (checks != NULL) {
        checks->fast_tensor = checks->fast_parameter = NULL;
        Py_CLEAR(checks->tensor);
        Py_CLEAR(checks->parameter);
        Py_CLEAR(checks->torch_modes);
        for (int i = 0; i < SG_CHECKS_CLASS_COUNT; i++) {
            Py_CLEAR(checks->classes[i]);
        }
    }
}

void sg_checks_free(sg_state *state) {
    sg_checks_state *checks = state->checks;
    if (checks != NULL) {
        sg_checks_clear(state);
        Py_XDECREF(checks->ndarray);
        Py_XDECREF(checks->numpy_scalar);
        for (int i = 0; i < SG_NAME_COUNT; i++) {
            Py_XDECREF(checks->names[i]);
        }
        PyMem_Free(checks);
        state->checks = NULL;
    }
}

int sg_checks_swallow_error(void) {
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError) ||
        PyErr_ExceptionMatches(PyExc_RecursionError)) {
        return -1;
    }
    PyErr_Clear();
    return 0;
}
