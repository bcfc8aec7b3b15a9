/* Gathers the numbers that guards read from a call, with the Python text that reads each. */
#ifndef SG_PYTHON_GUARDS_INPUTS_H
#define SG_PYTHON_GUARDS_INPUTS_H

#include "python/sym.h"

#include "lower/plan.h"

typedef struct {
    sg_env_object *env;
    sg_plan_request request;
    PyObject *names; /* a list of str, by input */
} sg_inputs;

/* All borrowed. */
typedef struct {
    PyObject *text;    /* how the array is written */
    PyObject *shape;   /* a tuple of sizes; None and `...` stand for axes that are not read */
    PyObject *strides; /* a tuple, or None */
    PyObject *offset;  /* or None */
    bool with_constants;
    bool torch_dialect;
    bool strides_in_bytes;
    Py_ssize_t itemsize; /* to convert strides to the dialect's unit */
} sg_array_inputs;

/* These give 0, or -1 with an exception. Free the inputs whether or not they start. */
int sg_inputs_start(sg_inputs *inputs, sg_env_object *env);
int sg_inputs_add_scalar(sg_inputs *inputs, PyObject *text, PyObject *value);
int sg_inputs_add_array(sg_inputs *inputs, const sg_array_inputs *array);
int sg_inputs_add_output(sg_inputs *inputs, PyObject *value);
int sg_inputs_plan(sg_inputs *inputs, sg_plan *plan);
void sg_inputs_free(sg_inputs *inputs);

/* The guard string of a check, given the `names` of the inputs. */
PyObject *sg_inputs_print(sg_state *state, sg_plan *plan, const sg_check *check, PyObject *names);

#endif
