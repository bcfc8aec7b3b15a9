/* Makes the nodes that rewriting adds to a function's syntax, which are as many as it had. */
#include "python/capture/capture.h"

enum { LINE, COLUMN, END_LINE, END_COLUMN, POSITION_COUNT };

static PyObject *position_name(const sg_state *state, int part) {
    static const sg_identifier NAMES[POSITION_COUNT] = {SG_ID_lineno, SG_ID_col_offset,
                                                        SG_ID_end_lineno, SG_ID_end_col_offset};
    return state->identifiers[NAMES[part]];
}

static PyObject *attributes_of(const sg_state *state, PyObject *node) {
    int is_syntax = node ? PyObject_IsInstance(node, state->imported[SG_IMPORTED_AST]) : -1;
    if (is_syntax == 0) {
        PyErr_Format(PyExc_TypeError, "expected an ast.AST, not %s", Py_TYPE(node)->tp_name);
    }
    return is_syntax > 0 ? PyObject_GenericGetDict(node, NULL) : NULL;
}

/* Gives `node` the position of `at`, or with `is_point` only its start. `node` may be NULL. */
static PyObject *place(const sg_state *state, PyObject *node, PyObject *at, bool is_point) {
    SG_OWNED to = attributes_of(state, node);
    SG_OWNED from = to ? attributes_of(state, at) : NULL;
    for (int part = 0; from != NULL && part < POSITION_COUNT; part++) {
        SG_OWNED value = PyObject_GetItem(from, position_name(state, is_point ? part % 2 : part));
        if (value == NULL || PyDict_SetItem(to, position_name(state, part), value) < 0) {
            return NULL;
        }
    }
    return from ? Py_NewRef(node) : NULL;
}

static PyObject *placed(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return sg_has_arguments(count, 2) ? place(sg_module_state(module), args[0], args[1], false)
                                      : NULL;
}

static PyObject *constant(const sg_state *state, PyObject *value, PyObject *at, bool is_point) {
    SG_OWNED node = SG_CALL(state->imported[SG_IMPORTED_AST_CONSTANT], value);
    return place(state, node, at, is_point);
}

static PyObject *placed_constant(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return sg_has_arguments(count, 2) ? constant(sg_module_state(module), args[0], args[1], false)
                                      : NULL;
}

/* Python gives a call the line where its attribute ends, so that ends where `at` begins. */
static PyObject *placed_call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    const sg_state *state = sg_module_state(module);
    if (count < 4) {
        return PyErr_Format(PyExc_TypeError, "expected a constant, a context, a name and a node");
    }
    PyObject *at = args[3];
    SG_OWNED holder = constant(state, args[0], at, true);
    SG_OWNED bare = SG_CALL(state->imported[SG_IMPORTED_AST_ATTRIBUTE], holder, args[2], args[1]);
    SG_OWNED method = place(state, bare, at, true);
    SG_OWNED given = method ? sg_arguments_tuple(args + 4, count - 4) : NULL;
    SG_OWNED listed = given ? PySequence_List(given) : NULL;
    SG_OWNED keywords = listed ? PyList_New(0) : NULL;
    SG_OWNED call = SG_CALL(state->imported[SG_IMPORTED_AST_CALL], method, listed, keywords);
    return place(state, call, at, false);
}

PyMethodDef sg_syntax_functions[] = {
    {"placed", SG_METHOD(placed), METH_FASTCALL,
     "placed($module, node, at, /)\n--\n\n`node`, with the lines and columns of `at`."},
    {"placed_constant", SG_METHOD(placed_constant), METH_FASTCALL,
     "placed_constant($module, value, at, /)\n--\n\nThe syntax of a constant."},
    {"placed_call", SG_METHOD(placed_call), METH_FASTCALL,
     "placed_call($module, constant, context, name, at, /, *args)\n--\n\n"
     "The syntax of a call of a constant's method. `context` is an `ast.Load`."},
    {0},
};
