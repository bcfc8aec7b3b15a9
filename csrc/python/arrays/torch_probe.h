/* Finds out whether the shim reads the loaded torch's tensors rightly. */
#ifndef SG_PYTHON_ARRAYS_TORCH_PROBE_H
#define SG_PYTHON_ARRAYS_TORCH_PROBE_H

#include "python/checks.h"

/* Sets the shim's `handle_offset`. 1 if the shim and the attributes agree on sample tensors, 0 if
 * not, -1 with an exception. */
int sg_probe_shim(const sg_checks_state *checks, sg_torch_shim *shim, PyObject *torch);

#endif
