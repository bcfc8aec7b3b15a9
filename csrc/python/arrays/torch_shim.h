/* Reading torch tensors through functions found at run time in the torch that the user loaded.
 *
 * The functions named aoti_torch_* are torch's stable C interface. Where a tensor's handle lies
 * inside its Python object is not stable, and neither are the C++ getters, so the shim is used only
 * once it has passed `torch_probe`. */
#ifndef SG_PYTHON_ARRAYS_TORCH_SHIM_H
#define SG_PYTHON_ARRAYS_TORCH_SHIM_H

#include "python/module.h"

typedef struct {
    /* These give 0 for success. */
    int32_t (*rank)(void *tensor, int64_t *rank);
    int32_t (*sizes)(void *tensor, const int64_t **sizes);
    int32_t (*strides)(void *tensor, const int64_t **strides);
    int32_t (*offset)(void *tensor, int64_t *offset);
    int32_t (*dtype)(void *tensor, int32_t *code);
    int32_t (*device_type)(void *tensor, int32_t *code);
    int32_t (*device_index)(void *tensor, int32_t *index);
    int32_t (*layout)(void *tensor, int32_t *code);

    bool (*requires_grad)(const void *implementation);
    bool (*is_grad_enabled)(void);
    bool (*is_inference_enabled)(void);
    bool (*excludes_keys)(uint64_t dispatch_keys);
    int8_t (*default_dtype)(void);

    int32_t strided, float32, cpu; /* torch's codes for them */
    Py_ssize_t handle_offset;
} sg_torch_shim;

/* Tensors of one class with equal fingerprints agree in dtype, device, layout and requires_grad. */
typedef struct {
    int32_t dtype, device_type, device_index, layout, requires_grad;
} sg_torch_fingerprint;

/* 1 if this `torch` module has all the functions, 0 if not, -1 with an exception. */
int sg_shim_load(sg_torch_shim *shim, PyObject *torch);

static inline void *sg_shim_handle(const sg_torch_shim *shim, PyObject *tensor) {
    return (char *)tensor + shim->handle_offset;
}

static inline bool sg_shim_fingerprint(const sg_torch_shim *shim, PyObject *tensor,
                                       sg_torch_fingerprint *print) {
    void *handle = sg_shim_handle(shim, tensor);
    print->requires_grad = shim->requires_grad(*(void **)handle);
    print->device_index = -1;
    return !(shim->dtype(handle, &print->dtype) || shim->layout(handle, &print->layout) ||
             shim->device_type(handle, &print->device_type) ||
             (print->device_type != shim->cpu && shim->device_index(handle, &print->device_index)));
}

/* Field by field: a wide load of what was just stored in parts would stall. */
static inline bool sg_shim_same_fingerprint(const sg_torch_fingerprint *a,
                                            const sg_torch_fingerprint *b) {
    return a->dtype == b->dtype && a->device_type == b->device_type &&
           a->device_index == b->device_index && a->layout == b->layout &&
           a->requires_grad == b->requires_grad;
}

#endif
