/* The state of shapeguard._C, and what all the bindings share. */
#ifndef SG_PYTHON_MODULE_H
#define SG_PYTHON_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "expr/value.h"
#include "python/identifiers.h"

typedef enum {
    SG_CLASS_SYM_INT, /* these three are in the order of sg_type */
    SG_CLASS_SYM_BOOL,
    SG_CLASS_SYM_FLOAT,
    SG_CLASS_SHAPE_ENV,
    SG_CLASS_VERDICT,
    SG_CLASS_GUARD,
    SG_CLASS_SYMBOL_INFO,
    SG_CLASS_NODE,
    SG_CLASS_RECORDER,
    SG_CLASS_EMITTER,
    SG_CLASS_STEPS,
    SG_CLASS_NAMER,
    SG_CLASS_NUMPY_TRACE,
    SG_CLASS_PROXY_METHOD,
    SG_CLASS_SOURCE,
    SG_CLASS_HOLDER,
    SG_CLASS_ENTRIES,
    SG_CLASS_OUTSIDE,
    SG_CLASS_CAPTURE,
    SG_CLASS_NUMPY_PROXY,
    SG_CLASS_OPERATOR_CALL,
    SG_CLASS_COUNT,
} sg_class;

typedef enum {
    SG_ERROR_BASE,
    SG_ERROR_GUARD_FAILURE,
    SG_ERROR_RUNTIME_ASSERT,
    SG_ERROR_DATA_DEPENDENT,
    SG_ERROR_UNSUPPORTED,
    SG_ERROR_COUNT,
} sg_error;

/* Objects of the standard library. */
typedef enum {
    SG_IMPORTED_AST,
    SG_IMPORTED_AST_ATTRIBUTE,
    SG_IMPORTED_AST_CALL,
    SG_IMPORTED_AST_CONSTANT,
    SG_IMPORTED_BUILTINS, /* the namespace */
    SG_IMPORTED_ENUM,
    SG_IMPORTED_IS_KEYWORD,
    SG_IMPORTED_LOCAL,
    SG_IMPORTED_PARTIAL,
    SG_IMPORTED_COUNT,
} sg_imported;

/* Interned strings. */
typedef enum {
    SG_STRING_DUNDER_NAME,
    SG_STRING_TRUE, /* these four are the statuses of a Verdict */
    SG_STRING_FALSE,
    SG_STRING_CONTINGENT,
    SG_STRING_UNKNOWN,
    SG_STRING_EMPTY,
    SG_STRING_ASSIGN,
    SG_STRING_DELETE,
    SG_STRING_CALL_FUNCTION,
    SG_STRING_VAL,
    SG_STRING_LOCATION,
    SG_STRING_SIZES,
    SG_STRING_SPELL_FORM,
    SG_STRING_SPELL_CONSTANT,
    SG_STRING_SPELL_KEYWORD,
    SG_STRING_SPELL_PLACE,
    SG_STRING_SPELL_CHECK,
    SG_STRING_EXPECT_OTHER,
    SG_STRING_COUNT,
} sg_string;

typedef struct {
    PyTypeObject *classes[SG_CLASS_COUNT];
    PyObject *errors[SG_ERROR_COUNT];
    PyObject *strings[SG_STRING_COUNT];
    PyObject *identifiers[SG_ID_COUNT];
    PyObject *imported[SG_IMPORTED_COUNT];
    PyObject *symbols_module; /* shapeguard.symbols */
    PyObject *owners;         /* shapeguard.ownership.OWNERS */
    PyObject *missing;        /* shapeguard.missing.MISSING */
    PyObject *dim_dynamic;    /* the DimDynamic members, a tuple in the order of sg_dynamic */
    uint64_t environments_made;
    uint64_t measured_thread; /* the id of the thread state that `stack_end` is for */
    uintptr_t stack_end;
    Py_ssize_t running_traces; /* environments whose `_tracing` is set, in any thread */

    /* Give this to the core. It needs the GIL, and leaves the exception set when interrupted. */
    sg_host host;
    Py_ssize_t live_blocks;
    Py_ssize_t allocations_until_failure; /* negative for never */

    /* Allocated, traversed, cleared and freed by the bindings that use them. */
    struct sg_checks_state *checks;
    struct sg_watch_state *watch;
} sg_state;

static inline sg_state *sg_module_state(PyObject *module) {
    return (sg_state *)PyModule_GetState(module);
}

/* The state of the module that defined `type` or a base of it; NULL with an exception if none. */
sg_state *sg_module_state_of(PyTypeObject *type);

/* Makes a heap type and adds it to the module. Returns a new reference. */
PyTypeObject *sg_module_add_type(PyObject *module, PyType_Spec *spec);

/* Raises the exception for a status other than SG_OK, unless one is set already. Returns NULL. */
PyObject *sg_status_raise(sg_state *state, sg_status status);

/* Calls a function of one of the package's Python modules, with arguments as for Py_BuildValue. */
PyObject *sg_module_call(const char *module, const char *function, const char *format, ...);

/* Matches vectorcall arguments to the NULL-terminated `names`. The first `required` must be given,
 * and only the first `positional` may come by position. `values` gets borrowed references, and
 * keeps what it held for those not given. Returns 0, or -1 with a TypeError. */
typedef struct {
    const char *function;
    const char *const *names;
    Py_ssize_t required, positional;
} sg_signature;

int sg_arguments_parse(const sg_signature *signature, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords, PyObject **values);

/* A vectorcall's arguments as `*args` and `**kwargs` would get them. `keywords` may be NULL. */
PyObject *sg_arguments_tuple(PyObject *const *args, Py_ssize_t count);
PyObject *sg_arguments_dict(PyObject *const *values, PyObject *keywords);

#define SG_FINAL_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE)

/* For the entries of a PyMethodDef table. */
#define SG_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Numbers. */

PyObject *sg_int_to_python(sg_int value);
PyObject *sg_value_to_python(sg_value value);
/* Of an int object. Returns 0, or -1 with UnsupportedError past 127 bits. */
int sg_int_from_python(sg_state *state, PyObject *object, sg_int *value);

#endif
