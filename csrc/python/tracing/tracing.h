/* The work that a trace does for each node. The rules are in Python. */
#ifndef SG_PYTHON_TRACING_H
#define SG_PYTHON_TRACING_H

#include "python/fields.h"

/* Python may set a field to anything, or delete it. */
typedef struct {
    PyObject ob_base;
    PyObject *op, *target, *args, *kwargs, *meta, *name;
} sg_node_object;

extern PyType_Spec sg_node_spec, sg_recorder_spec, sg_emitter_spec, sg_namer_spec,
    sg_numpy_trace_spec, sg_proxy_method_spec, sg_numpy_proxy_spec, sg_operator_call_spec;
extern PyMethodDef sg_scan_functions[], sg_leaf_functions[], sg_name_functions[];

static inline bool sg_node_check(const sg_state *state, PyObject *object) {
    return Py_IS_TYPE(object, state->classes[SG_CLASS_NODE]);
}

/* The node, if it has all its fields and they are of the right classes. Else NULL, and TypeError.
 */
sg_node_object *sg_node_cast(const sg_state *state, PyObject *object);

/* From its op, target, args, kwargs and meta. */
PyObject *sg_node_new(const sg_state *state, PyObject *const *fields);

/* Walks over arguments recurse. Gives -1 with RecursionError where one has gone too deep. */
int sg_leaves_check_depth(int depth);

/* Appends the nodes among the leaves of `value` to a list. */
int sg_leaves_add_nodes(const sg_state *state, PyObject *value, PyObject *found);

/* A node's args and kwargs, and the memo's key. */
typedef struct {
    PyObject *args, *kwargs, *key;
} sg_scanned;

/* As `scan_arguments`. `operands` is a list for the proxies, or NULL. Begin with a zeroed
 * `scanned`, and clear it whether this gives 0 or -1. */
int sg_scan(PyObject *scanning, PyObject *trace, PyObject *head, PyObject *args, PyObject *kwargs,
            PyObject *operands, sg_scanned *scanned);
void sg_scanned_clear(sg_scanned *scanned);

typedef struct {
    sg_fields base;
    PyObject *_trace, *_node, *_meta;
} sg_numpy_proxy;

/* A bit for each operand that nothing but the caller holds. Ask before taking a reference. */
int sg_temporaries_among(PyObject *left, PyObject *right);
/* Notes those bits if `result`, which this steals and gives back, is a NumPy operator's. */
PyObject *sg_temporaries_note(const sg_state *state, PyObject *result, PyObject *left,
                              PyObject *right, int found);

enum { SG_MOST_DIGITS = 20 };

/* Writes a number so that it ends at `end`, and gives its start. */
static inline char *sg_digits_before(char *end, uint64_t number) {
    do {
        *--end = (char)('0' + (number % 10));
        number /= 10;
    } while (number > 0);
    return end;
}

/* Whether a string can stand in source code as it is: 1, 0 or -1. */
int sg_is_plain_name(const sg_state *state, PyObject *name);

#endif
