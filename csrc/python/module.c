/* shapeguard._C: its state, and the host that it is to the core. */
#include "python/capture/capture.h"
#include "python/checks.h"
#include "python/guards/steps.h"
#include "python/symbolic.h"
#include "python/tracing/tracing.h"

#include <stdarg.h>

static PyModuleDef definition;

sg_state *sg_module_state_of(PyTypeObject *type) {
    PyObject *module = PyType_GetModuleByDef(type, &definition);
    return module ? sg_module_state(module) : NULL;
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, (PyObject *)base);
    if (type && PyModule_AddType(module, type) < 0) {
        Py_CLEAR(type);
    }
    return type;
}

PyTypeObject *sg_module_add_type(PyObject *module, PyType_Spec *spec) {
    return add_type(module, spec, NULL);
}

static PyObject *import_attribute(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *attribute = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return attribute;
}

PyObject *sg_module_call(const char *module, const char *function, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *callable = args ? import_attribute(module, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, args) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(args);
    return result;
}

static void *resize_block(void *context, void *block, size_t size) {
    sg_state *state = context;
    if (size == 0) {
        state->live_blocks -= block != NULL;
        PyMem_Free(block);
        return NULL;
    }
    if (state->allocations_until_failure >= 0) {
        if (--state->allocations_until_failure < 0) {
            return NULL;
        }
    }
    void *resized = block ? PyMem_Realloc(block, size) : PyMem_Malloc(size);
    state->live_blocks += resized && !block;
    return resized;
}

static bool check_signals(void *Py_UNUSED(context)) {
    return PyErr_CheckSignals() < 0;
}

static PyObject *fail_allocation(PyObject *module, PyObject *after) {
    Py_ssize_t count = PyLong_AsSsize_t(after);
    if (count == -1 && PyErr_Occurred()) {
        return NULL;
    }
    sg_state *state = sg_module_state(module);
    bool was_pending = state->allocations_until_failure >= 0;
    state->allocations_until_failure = count;
    return PyBool_FromLong(was_pending);
}

static PyObject *live_blocks(PyObject *module, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromSsize_t(sg_module_state(module)->live_blocks);
}

#define NAME_TEXT(name) #name,

static int import_for_tracing(sg_state *state) {
    static const char *const NAMES[SG_ID_COUNT] = {SG_IDS(NAME_TEXT)};
    static const char *const IMPORTED[SG_IMPORTED_COUNT][2] = {
        {"_ast", "AST"},          {"_ast", "Attribute"},    {"_ast", "Call"},
        {"_ast", "Constant"},     {"builtins", "__dict__"}, {"enum", "Enum"},
        {"keyword", "iskeyword"}, {"_thread", "_local"},    {"functools", "partial"}};
    for (int i = 0; i < SG_ID_COUNT; i++) {
        state->identifiers[i] = PyUnicode_InternFromString(NAMES[i]);
        if (!state->identifiers[i]) {
            return -1;
        }
    }
    for (int i = 0; i < SG_IMPORTED_COUNT; i++) {
        state->imported[i] = import_attribute(IMPORTED[i][0], IMPORTED[i][1]);
        if (!state->imported[i]) {
            return -1;
        }
    }
    return 0;
}

static int import_python_side(sg_state *state) {
    static const char *const ERRORS[SG_ERROR_COUNT] = {"ShapeGuardError", "GuardFailure",
                                                       "RuntimeAssertError", "DataDependentError",
                                                       "UnsupportedError"};
    static const char *const STRINGS[SG_STRING_COUNT] = {"__name__",
                                                         "true",
                                                         "false",
                                                         "contingent",
                                                         "unknown",
                                                         "",
                                                         " = ",
                                                         "del ",
                                                         "call_function",
                                                         "val",
                                                         "location",
                                                         "sizes",
                                                         "_spell_form",
                                                         "_spell_constant",
                                                         "_spell_keyword",
                                                         "_spell_place",
                                                         "_spell_check",
                                                         "_expect_other"};
    for (int i = 0; i < SG_ERROR_COUNT; i++) {
        state->errors[i] = import_attribute("shapeguard.errors", ERRORS[i]);
        if (!state->errors[i]) {
            return -1;
        }
    }
    for (int i = 0; i < SG_STRING_COUNT; i++) {
        state->strings[i] = PyUnicode_InternFromString(STRINGS[i]);
        if (!state->strings[i]) {
            return -1;
        }
    }
    state->owners = import_attribute("shapeguard.ownership", "OWNERS");
    state->missing = state->owners ? import_attribute("shapeguard.missing", "MISSING") : NULL;
    if (!state->missing) {
        return -1;
    }
    state->symbols_module = PyImport_ImportModule("shapeguard.symbols");
    PyObject *enumeration =
        state->symbols_module ? PyObject_GetAttrString(state->symbols_module, "DimDynamic") : NULL;
    state->dim_dynamic = enumeration ? PySequence_Tuple(enumeration) : NULL;
    Py_XDECREF(enumeration);
    return state->dim_dynamic ? 0 : -1;
}

static int execute(PyObject *module) {
    PyType_Spec *const specs[SG_CLASS_COUNT] = {
        &sg_sym_int_spec,      &sg_sym_bool_spec,     &sg_sym_float_spec,   &sg_shape_env_spec,
        &sg_verdict_spec,      &sg_guard_spec,        &sg_symbol_info_spec, &sg_node_spec,
        &sg_recorder_spec,     &sg_emitter_spec,      &sg_steps_spec,       &sg_namer_spec,
        &sg_numpy_trace_spec,  &sg_proxy_method_spec, &sg_source_spec,      &sg_holder_spec,
        &sg_entries_spec,      &sg_outside_spec,      &sg_capture_spec,     &sg_numpy_proxy_spec,
        &sg_operator_call_spec};
    sg_state *state = sg_module_state(module);
    state->host = (sg_host){resize_block, check_signals, state};
    state->allocations_until_failure = -1;
    if (import_python_side(state) < 0 || import_for_tracing(state) < 0) {
        return -1;
    }
    for (int i = 0; i < SG_CLASS_COUNT; i++) {
        PyTypeObject *base = i == SG_CLASS_ENTRIES ? state->classes[SG_CLASS_HOLDER] : NULL;
        state->classes[i] = add_type(module, specs[i], base);
        if (!state->classes[i]) {
            return -1;
        }
    }
    /* Before Python 3.14 there is no slot for this. */
    state->classes[SG_CLASS_SHAPE_ENV]->tp_vectorcall = sg_shape_env_call;
    if (PyModule_AddFunctions(module, sg_sym_functions) < 0 ||
        PyModule_AddFunctions(module, sg_sym_inspectors) < 0 ||
        PyModule_AddFunctions(module, sg_scan_functions) < 0 ||
        PyModule_AddFunctions(module, sg_leaf_functions) < 0 ||
        PyModule_AddFunctions(module, sg_syntax_functions) < 0 ||
        PyModule_AddFunctions(module, sg_name_functions) < 0) {
        return -1;
    }
    return sg_checks_exec(module);
}

static int traverse(PyObject *module, visitproc visit, void *arg) {
    sg_state *state = sg_module_state(module);
    for (int i = 0; i < SG_CLASS_COUNT; i++) {
        Py_VISIT(state->classes[i]);
    }
    for (int i = 0; i < SG_ERROR_COUNT; i++) {
        Py_VISIT(state->errors[i]);
    }
    for (int i = 0; i < SG_IMPORTED_COUNT; i++) {
        Py_VISIT(state->imported[i]);
    }
    Py_VISIT(state->symbols_module);
    Py_VISIT(state->owners);
    Py_VISIT(state->missing);
    Py_VISIT(state->dim_dynamic);
    return sg_checks_traverse(state, visit, arg);
}

static int clear(PyObject *module) {
    sg_state *state = sg_module_state(module);
    for (int i = 0; i < SG_CLASS_COUNT; i++) {
        Py_CLEAR(state->classes[i]);
    }
    for (int i = 0; i < SG_ERROR_COUNT; i++) {
        Py_CLEAR(state->errors[i]);
    }
    for (int i = 0; i < SG_STRING_COUNT; i++) {
        Py_CLEAR(state->strings[i]);
    }
    for (int i = 0; i < SG_ID_COUNT; i++) {
        Py_CLEAR(state->identifiers[i]);
    }
    for (int i = 0; i < SG_IMPORTED_COUNT; i++) {
        Py_CLEAR(state->imported[i]);
    }
    Py_CLEAR(state->symbols_module);
    Py_CLEAR(state->owners);
    Py_CLEAR(state->missing);
    Py_CLEAR(state->dim_dynamic);
    sg_checks_clear(state);
    return 0;
}

static void release(void *module) {
    clear(module);
    sg_checks_free(sg_module_state(module));
}

static PyMethodDef test_hooks[] = {
    {"_fail_allocation", fail_allocation, METH_O,
     "_fail_allocation($module, after, /)\n--\n\n"
     "Fail one of the core's allocations, after this many succeed; none if negative."},
    {"_live_blocks", live_blocks, METH_NOARGS,
     "_live_blocks($module, /)\n--\n\nHow many blocks of memory the core holds."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, execute}, {0, NULL}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "shapeguard._C",
    .m_doc = "Symbolic integers, their solver, and compiled checks.",
    .m_size = sizeof(sg_state),
    .m_methods = test_hooks,
    .m_slots = slots,
    .m_traverse = traverse,
    .m_clear = clear,
    .m_free = release,
};

PyMODINIT_FUNC PyInit__C(void) { /* NOLINT(bugprone-reserved-identifier) */
    return PyModuleDef_Init(&definition);
}
