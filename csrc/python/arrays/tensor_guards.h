/* TensorGuards: one pattern for each array, taken from an example. */
#ifndef SG_PYTHON_ARRAYS_TENSOR_GUARDS_H
#define SG_PYTHON_ARRAYS_TENSOR_GUARDS_H

#include "python/module.h"

extern PyType_Spec sg_tensor_guards_spec;

#endif
