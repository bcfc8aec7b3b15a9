/* Runs a machine on Python's own numbers, for values that do not fit its registers. */
#ifndef SG_PYTHON_GUARDS_EXACT_H
#define SG_PYTHON_GUARDS_EXACT_H

#include "python/module.h"

#include "lower/machine.h"

/* The most bits that a power or a shift may make. */
#define SG_MAX_EXACT_BITS (1 << 20)

/* `values` is a list of the inputs, which grows to one value for each register. Gives 1, or 0 with
 * the instruction at which it stopped, or -1 with an exception. */
int sg_exact_run(sg_state *state, const sg_machine *machine, PyObject *values, uint32_t *stop);

#endif
