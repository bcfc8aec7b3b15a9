/* torch's thread-local modes, which every call of a PyTorch trace checks.
 *
 * Calling their getters through Python would take half of a cache hit. The front end names those
 * getters, and the shim answers for them wherever it can. */
#ifndef SG_PYTHON_ARRAYS_TORCH_MODES_H
#define SG_PYTHON_ARRAYS_TORCH_MODES_H

#include "python/checks.h"

/* `_C.set_torch_modes` and `_C.read_torch_mode`. */
PyObject *sg_modes_set(PyObject *module, PyObject *args);
PyObject *sg_modes_read(PyObject *module, PyObject *getter);

/* What `getter()` gives, as a borrowed reference; NULL if it has to be called. */
static inline PyObject *sg_modes_answer(const sg_checks_state *checks, const PyObject *getter) {
    enum { GRAD, INFERENCE, AUTOCAST, DEFAULT_DTYPE, FLOAT32 };
    if (checks->fast_tensor == NULL || checks->torch_modes == NULL) {
        return NULL;
    }
    const sg_torch_shim *shim = &checks->shim;
    PyObject *const *known = &PyTuple_GET_ITEM(checks->torch_modes, 0);
    if (getter == known[GRAD]) {
        return shim->is_grad_enabled() ? Py_True : Py_False;
    }
    if (getter == known[INFERENCE]) {
        return shim->is_inference_enabled() ? Py_True : Py_False;
    }
    if (getter == known[AUTOCAST]) {
        return checks->autocast_keys && shim->excludes_keys(checks->autocast_keys) ? Py_False
                                                                                   : NULL;
    }
    bool is_float32 = getter == known[DEFAULT_DTYPE] && shim->default_dtype() == shim->float32;
    return is_float32 ? known[FLOAT32] : NULL;
}

#endif
