#include "python/arrays/torch_modes.h"

#include "python/arrays/reader.h"

PyObject *sg_modes_set(PyObject *module, PyObject *args) {
    PyObject *each = NULL;
    unsigned long long keys = 0;
    sg_checks_state *checks = sg_module_state(module)->checks;
    if (!PyArg_ParseTuple(args, "OOOOO|K:set_torch_modes", &each, &each, &each, &each, &each,
                          &keys) ||
        sg_reader_probe_torch(checks) < 0) {
        return NULL;
    }
    checks->autocast_keys = keys;
    Py_XSETREF(checks->torch_modes, Py_NewRef(args));
    Py_RETURN_NONE;
}

PyObject *sg_modes_read(PyObject *module, PyObject *getter) {
    PyObject *answer = sg_modes_answer(sg_module_state(module)->checks, getter);
    return Py_NewRef(answer ? answer : Py_None);
}
