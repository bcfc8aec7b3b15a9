#include "python/arrays/reader.h"

#include "python/arrays/torch_probe.h"

#include <string.h>

/* Through attributes. */

static PyObject *none_if_unreadable(PyObject *result) {
    return result != NULL || sg_checks_swallow_error() < 0 ? result : Py_NewRef(Py_None);
}

PyObject *sg_reader_attribute(PyObject *array, PyObject *name) {
    return none_if_unreadable(PyObject_GetAttr(array, name));
}

PyObject *sg_reader_strides(const sg_checks_state *checks, PyObject *array) {
    /* The class says which to try first; a failed lookup would cost more than the read. */
    if (checks->tensor == NULL || !PyObject_TypeCheck(array, checks->tensor)) {
        PyObject *strides = sg_reader_attribute(array, checks->names[SG_NAME_STRIDES]);
        if (strides != Py_None) {
            return strides;
        }
        Py_DECREF(strides);
    }
    return none_if_unreadable(PyObject_CallMethodNoArgs(array, checks->names[SG_NAME_STRIDE]));
}

PyObject *sg_reader_offset(const sg_checks_state *checks, PyObject *array) {
    PyObject *name = checks->names[SG_NAME_STORAGE_OFFSET];
    return none_if_unreadable(PyObject_CallMethodNoArgs(array, name));
}

/* Only a plain int will do: asking a symbolic size for its value would fix it. */
static bool read_number(PyObject *object, int64_t *number) {
    int overflow = !PyLong_Check(object);
    *number = overflow ? 0 : PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
}

/* Steals `sequence`. Gives its length, or -1 if it is no tuple or list of numbers. */
static int64_t read_numbers(PyObject *sequence, int64_t numbers[SG_MAX_RANK]) {
    bool readable = PyTuple_Check(sequence) || PyList_Check(sequence);
    Py_ssize_t count = readable ? PySequence_Fast_GET_SIZE(sequence) : 0;
    readable &= count <= SG_MAX_RANK;
    for (Py_ssize_t i = 0; readable && i < count; i++) {
        readable = read_number(PySequence_Fast_GET_ITEM(sequence, i), &numbers[i]);
    }
    Py_DECREF(sequence);
    return readable ? count : -1;
}

int sg_reader_view_by_attributes(const sg_checks_state *checks, PyObject *array, unsigned parts,
                                 sg_array_view *view) {
    PyObject *part = sg_reader_attribute(array, checks->names[SG_NAME_SHAPE]);
    if (part == NULL) {
        return -1;
    }
    view->sizes = view->size_storage;
    view->strides = NULL;
    view->offset = 0;
    view->rank = read_numbers(part, view->size_storage);
    if (view->rank < 0) {
        return 0;
    }
    for (int64_t axis = 0; axis < view->rank; axis++) {
        if (view->sizes[axis] < 0) {
            return 0;
        }
    }
    if (parts & SG_READ_STRIDES) {
        part = sg_reader_strides(checks, array);
        if (part == NULL) {
            return -1;
        }
        if (read_numbers(part, view->stride_storage) == view->rank) {
            view->strides = view->stride_storage;
        }
    }
    bool readable = true;
    if (parts & SG_READ_OFFSET) {
        part = sg_reader_offset(checks, array);
        if (part == NULL) {
            return -1;
        }
        readable = part == Py_None || read_number(part, &view->offset);
        Py_DECREF(part);
    }
    return readable;
}

/* Directly. */

PyTypeObject *sg_reader_class(PyObject *module, const char *name) {
    PyObject *found = PyObject_GetAttrString(module, name);
    if (found != NULL && !PyType_Check(found)) {
        PyErr_Format(PyExc_TypeError, "%s of %R is not a class", name, module);
        Py_CLEAR(found);
    }
    return (PyTypeObject *)found;
}

static void choose_readers(sg_checks_state *checks) {
    bool shim = checks->fast_readers && checks->shim.rank != NULL;
    checks->fast_ndarray = checks->fast_readers ? checks->ndarray : NULL;
    checks->fast_tensor = shim ? checks->tensor : NULL;
    checks->fast_parameter = shim ? checks->parameter : NULL;
}

int sg_reader_probe_torch(sg_checks_state *checks) {
    PyObject *torch = Py_XNewRef(PyDict_GetItemString(PyImport_GetModuleDict(), "torch"));
    if (torch == NULL || checks->torch_probed) {
        Py_XDECREF(torch);
        return 0;
    }
    checks->torch_probed = true;
    sg_torch_shim shim = {0};
    checks->tensor = sg_reader_class(torch, "Tensor");
    PyObject *nn = checks->tensor ? PyObject_GetAttrString(torch, "nn") : NULL;
    checks->parameter = nn ? sg_reader_class(nn, "Parameter") : NULL;
    int loaded = checks->parameter ? sg_shim_load(&shim, torch) : -1;
    loaded = loaded > 0 ? sg_probe_shim(checks, &shim, torch) : loaded;
    Py_XDECREF(nn);
    Py_DECREF(torch);
    if (loaded > 0) {
        checks->shim = shim;
        choose_readers(checks);
    }
    return loaded < 0 ? sg_checks_swallow_error() : 0;
}

static bool is_named_like_a_tensor(PyObject *array) {
    const char *name = Py_TYPE(array)->tp_name;
    return strcmp(name, "Tensor") == 0 || strcmp(name, "Parameter") == 0;
}

int sg_reader_view(sg_checks_state *checks, PyObject *array, unsigned parts, sg_array_view *view) {
    if (Py_IS_TYPE(array, checks->fast_ndarray)) {
        sg_reader_view_ndarray(array, view);
        return 1;
    }
    if (!checks->torch_probed && is_named_like_a_tensor(array) &&
        sg_reader_probe_torch(checks) < 0) {
        return -1;
    }
    const sg_torch_shim *shim = &checks->shim;
    int32_t layout = 0;
    if (sg_reader_is_fast_tensor(checks, array) &&
        shim->layout(sg_shim_handle(shim, array), &layout) == 0 && layout == shim->strided &&
        sg_reader_view_tensor(shim, array, parts, view)) {
        return 1;
    }
    return sg_reader_view_by_attributes(checks, array, parts, view);
}

PyObject *sg_reader_switch(PyObject *module, PyObject *enabled) {
    sg_checks_state *checks = sg_module_state(module)->checks;
    int truth = PyObject_IsTrue(enabled);
    if (truth < 0 || sg_reader_probe_torch(checks) < 0) {
        return NULL;
    }
    checks->fast_readers = truth;
    choose_readers(checks);
    Py_ssize_t count = checks->fast_tensor ? 3 : truth;
    return PyTuple_Pack(count, checks->ndarray, checks->tensor, checks->parameter);
}
