#include "python/arrays/torch_modes.h"

PyObject *sg_modes_set(PyObject *module, PyObject *args) {
    PyObject *each = NULL;
    if (!PyArg_ParseTuple(args, "OOOOO:set_torch_modes", &each, &each, &each, &each, &each)) {
        return NULL;
    }
    sg_checks_state *checks = sg_module_state(module)->checks;
    Py_XSETREF(checks->torch_modes, Py_NewRef(args));
    Py_RETURN_NONE;
}
