#include "python/arrays/torch_shim.h"

#ifdef _WIN32

/* torch's C++ getters have other names there, so tensors are read through their attributes. */
int sg_shim_load(sg_torch_shim *Py_UNUSED(shim), PyObject *Py_UNUSED(torch)) {
    return 0;
}

#else

#include <dlfcn.h>
#include <string.h>

static bool find_functions(sg_torch_shim *shim, void *library) {
    int32_t (*strided)(void) = NULL, (*float32)(void) = NULL, (*cpu)(void) = NULL;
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
        {"aoti_torch_layout_strided", (void *)&strided},
        {"aoti_torch_dtype_float32", (void *)&float32},
        {"aoti_torch_device_type_cpu", (void *)&cpu},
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
    shim->strided = strided();
    shim->float32 = float32();
    shim->cpu = cpu();
    return true;
}

int sg_shim_load(sg_torch_shim *shim, PyObject *torch) {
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

#endif
