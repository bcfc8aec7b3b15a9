/* Comparing an argument with the constant that a trace saw. Each gives 1, 0, or -1 on error. */
#ifndef SG_PYTHON_GUARDS_CONSTANTS_H
#define SG_PYTHON_GUARDS_CONSTANTS_H

#include "python/checks.h"

/* Whether no program could tell the two apart by value: 1, 1.0 and True all differ, as do 0.0 and
 * -0.0, while a NaN is like itself. */
int sg_constants_match(const sg_checks_state *checks, PyObject *expected, PyObject *actual);

/* Whether `mapping` has just the keys in the tuple, in that order. */
int sg_constants_match_keys(const sg_checks_state *checks, PyObject *keys, PyObject *mapping);

#endif
