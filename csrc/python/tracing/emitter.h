/* Writes the lines of a graph's function. shapeguard/graph/codegen.py gives the rules, and is the
 * subclass that supplies the methods which begin with `_spell`. */
#ifndef SG_PYTHON_EMITTER_H
#define SG_PYTHON_EMITTER_H

#include "python/tracing/tracing.h"

/* The fields of shapeguard.graph.spelling.Form. */
enum { SG_FORM_PARTS, SG_FORM_KIND, SG_FORM_IS_SHARED, SG_FORM_BEGINS_LINE, SG_FORM_FIELD_COUNT };

/* As shapeguard.graph.spelling.Kind. */
typedef enum { SG_KIND_PRIMARY, SG_KIND_OPERATION, SG_KIND_STATEMENT, SG_KIND_CHECK } sg_form_kind;

typedef struct {
    PyObject *node;
    PyObject *spelled;  /* the node, or its substitute */
    PyObject *operands; /* a list of nodes, in the order in which Python evaluates them */
    PyObject *alias;    /* the name of the variable that holds it, if that is another's */
    PyObject *text;     /* its expression, from when it is added until it is written */
    PyObject *reads;    /* a list of the named values that `text` reads */
    PyObject *block;    /* where to list it once it is dead; NULL if it is never deleted */
    PyObject *location; /* or None */
    Py_ssize_t uses_left;
    sg_form_kind kind;
    bool is_size_arithmetic;
    bool is_pending; /* else any `text` is about to stand inside another expression */
} sg_emitted;

enum { SG_MOST_PENDING = 16 };

typedef struct {
    PyObject ob_base;
    const sg_state *state; /* NULL until it is initialised */
    sg_emitted **by_node;  /* a hash table, at most half full */
    int table_bits;
    PyObject *forms;  /* by the id of the target and the op */
    PyObject *blocks; /* for each open block, a list of its values that are dead */
    PyObject *lines;
    sg_emitted *values; /* it never moves */
    Py_ssize_t count;
    /* Values that are used once and not yet written. Only the newest can be inlined. */
    sg_emitted *pending[SG_MOST_PENDING + 1];
    int pending_count;
} sg_emitter;

/* NULL, with no exception, for anything but a node of the graph. */
sg_emitted *sg_emitter_find(const sg_emitter *self, PyObject *object);

/* spelling.c. Each of these uses up the text of the operands that are inlined. */

/* Sets the kind of `value`. */
PyObject *sg_spelling_form(sg_emitter *self, sg_emitted *value);
PyObject *sg_spelling_node(sg_emitter *self, sg_emitted *value, PyObject *form);
/* Joined by commas. */
PyObject *sg_spelling_values(sg_emitter *self, PyObject *sequence);

#endif
