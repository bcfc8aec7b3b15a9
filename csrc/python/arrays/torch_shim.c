#include "python/arrays/torch_shim.h"

#include <dlfcn.h>
#include <string.h>

#define COVERED_VERSION "2.13."

static int is_covered(PyObject *torch) {
    PyObject *version = PyObject_GetAttrString(torch, "__version__");
    const char *text = version ? PyUnicode_AsUTF8(version) : NULL;
    int covered = text ? strncmp(text, COVERED_VERSION, strlen(COVERED_VERSION)) == 0 : -1;
    Py_XDECREF(version);
    return covered;
}

static bool find_functions(sg_torch_shim *shim, void *library) {
    const struct {
        const char *name;
        void *slot;
    } wanted[] = {
        {"aoti_torch_get_dim", (void *)&shim->rank},
        {"aoti_torch_get_sizes", (void *)&shim->sizes},
        {"aoti_torch_get_strides", (void *)&shim->strides},
        {"aoti_torch_get_storage_offset", (void *)&shim->offset},
        {"aoti_torch_get_dtype", (void *)&shim->dtype},
        {"aoti_torch_get_device_type", (void *)&shim->device_type},
        {"aoti_torch_get_device_index", (void *)&shim->device_index},
        {"aoti_torch_get_layout", (void *)&shim->layout},
        {"_ZNK3c1010TensorImpl13requires_gradEv", (void *)&shim->requires_grad},
        {"_ZN3c108GradMode10is_enabledEv", (void *)&shim->is_grad_enabled},
        {"_ZN3c1013InferenceMode10is_enabledEv", (void *)&shim->is_inference_enabled},
        {"_ZN3c104impl31tls_is_dispatch_keyset_excludedENS_14DispatchKeySetE",
         (void *)&shim->excludes_keys},
        {"_ZN3c1031get_default_dtype_as_scalartypeEv", (void *)&shim->default_dtype},
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        void *function = dlsym(library, wanted[i].name);
        if (function == NULL) {
            return false;
        }
        memcpy(wanted[i].slot, (const void *)&function, sizeof function);
    }
    return true;
}

int sg_shim_load(sg_torch_shim *shim, PyObject *torch) {
    int covered = is_covered(torch);
    if (covered <= 0) {
        return covered;
    }
    PyObject *extension = PyObject_GetAttrString(torch, "_C");
    PyObject *file = extension ? PyObject_GetAttrString(extension, "__file__") : NULL;
    PyObject *path = file ? PyUnicode_EncodeFSDefault(file) : NULL;
    Py_XDECREF(extension);
    Py_XDECREF(file);
    if (path == NULL) {
        return -1;
    }
    /* A search from the extension module covers the libraries that it depends on. The handle is
     * kept open, since the functions are. */
    void *library = dlopen(PyBytes_AS_STRING(path), RTLD_LAZY | RTLD_NOLOAD);
    Py_DECREF(path);
    return library != NULL && find_functions(shim, library);
}
