/* ShapeEnv's methods that ask the solver, or tell it something. */
#include "python/symbolic.h"

/* The one argument of a method, with any wrapper taken off: a new reference. */
static PyObject *sole_operand(const char *method, const char *parameter, PyObject *const *args,
                              Py_ssize_t count, PyObject *keywords) {
    sg_signature signature = {method, (const char *const[]){parameter, NULL}, 1, 1};
    PyObject *operand = NULL;
    if (sg_arguments_parse(&signature, args, count, keywords, &operand) < 0) {
        return NULL;
    }
    return sg_operand_classify(operand) == SG_OPERAND_OTHER
               ? sg_module_call(SG_FOREIGN, "unwrap", "(O)", operand)
               : Py_NewRef(operand);
}

/* Takes the reference to `operand`, which may be NULL. */
static sg_expr take_expr(sg_env_object *env, PyObject *operand) {
    sg_expr e = operand ? sg_sym_unwrap(env, operand) : SG_NONE;
    Py_XDECREF(operand);
    return e;
}

static sg_expr take_condition(sg_env_object *env, PyObject *operand) {
    sg_expr e = take_expr(env, operand);
    if (e != SG_NONE && sg_expr_node(&env->core.arena, e)->type != SG_TYPE_BOOL) {
        PyErr_SetString(PyExc_TypeError, "expected a condition, a bool or a SymBool, got a number");
        return SG_NONE;
    }
    return e;
}

PyObject *sg_shape_env_prove(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    sg_expr condition = take_condition(env, sole_operand("prove", "cond", args, count, keywords));
    if (condition == SG_NONE) {
        return NULL;
    }
    sg_verdict verdict;
    sg_model example;
    sg_model counterexample;
    sg_status status =
        sg_solver_prove(env->core.solver, condition, &verdict, &example, &counterexample);
    return status == SG_OK ? sg_verdict_new(env, verdict, example, counterexample)
                           : sg_shape_env_raise(env, status);
}

PyObject *sg_shape_env_bounds(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords) {
    sg_arena *arena = &env->core.arena;
    sg_expr e = take_expr(env, sole_operand("bounds", "expr", args, count, keywords));
    if (e == SG_NONE) {
        return NULL;
    }
    if (sg_expr_node(arena, e)->type == SG_TYPE_FLOAT) {
        return PyErr_Format(PyExc_TypeError, "bounds() takes an integer, not a float");
    }
    e = sg_expr_apply(arena, SG_OP_TRUNC, &e);
    sg_range range;
    sg_status status = sg_expr_status(arena, e);
    if (status == SG_OK) {
        status = sg_solver_bounds(env->core.solver, e, &range);
    }
    return status == SG_OK ? sg_range_to_python(range) : sg_shape_env_raise(env, status);
}

PyObject *sg_shape_env_simplify(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                                PyObject *keywords) {
    PyObject *operand = sole_operand("simplify", "expr", args, count, keywords);
    if (operand && sg_operand_classify(operand) == SG_OPERAND_PLAIN) {
        return operand;
    }
    sg_expr e = take_expr(env, operand);
    if (e == SG_NONE) {
        return NULL;
    }
    sg_status status = sg_solver_simplify(env->core.solver, e, &e);
    if (status == SG_OK && sg_expr_node(&env->core.arena, e)->type == SG_TYPE_BOOL) {
        sg_verdict verdict = SG_VERDICT_UNKNOWN;
        status = sg_solver_decide(env->core.solver, e, &verdict);
        e = verdict == SG_VERDICT_TRUE ? SG_TRUE : verdict == SG_VERDICT_FALSE ? SG_FALSE : e;
    }
    return status == SG_OK ? sg_sym_wrap(env, e) : sg_shape_env_raise(env, status);
}

PyObject *sg_shape_env_assume(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords) {
    sg_expr condition = take_condition(env, sole_operand("_assume", "cond", args, count, keywords));
    if (condition == SG_NONE) {
        return NULL;
    }
    bool consistent;
    sg_status status = sg_solver_assume(env->core.solver, condition, &consistent);
    return status == SG_OK ? PyBool_FromLong(consistent) : sg_shape_env_raise(env, status);
}

enum { CONDITION, DEFERRED, KIND, FILENAME, LINENO, MESSAGE };

static int read_record(sg_env_object *env, PyObject *const *given, sg_record *record) {
    if (!PyBool_Check(given[DEFERRED]) || !PyUnicode_Check(given[KIND]) ||
        !PyUnicode_CheckExact(given[FILENAME]) || !PyLong_Check(given[LINENO]) ||
        (given[MESSAGE] != Py_None && !PyUnicode_CheckExact(given[MESSAGE]))) {
        PyErr_SetString(PyExc_TypeError, "expected a condition, bool, str, str, int, str or None");
        return -1;
    }
    *record = (sg_record){.deferred = given[DEFERRED] == Py_True};
    while (record->kind <= SG_RECORD_REQUIREMENT &&
           PyUnicode_CompareWithASCIIString(given[KIND], sg_record_kind_name(record->kind)) != 0) {
        record->kind++;
    }
    int overflow;
    long lineno = PyLong_AsLongAndOverflow(given[LINENO], &overflow);
    if (record->kind > SG_RECORD_REQUIREMENT || lineno < 0 || lineno > INT_MAX) {
        PyErr_Format(PyExc_ValueError, "no guard has kind %R and line %R", given[KIND],
                     given[LINENO]);
        return -1;
    }
    record->position = (int)lineno;
    record->condition = take_condition(env, Py_NewRef(given[CONDITION]));
    return record->condition == SG_NONE ? -1 : 0;
}

PyObject *sg_shape_env_restore(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    static const char *const NAMES[] = {"cond",   "deferred", "kind", "filename",
                                        "lineno", "message",  NULL};
    static const sg_signature SIGNATURE = {"_restore", NAMES, 6, 6};
    PyObject *given[6];
    sg_record wanted;
    if (sg_arguments_parse(&SIGNATURE, args, count, keywords, given) < 0 ||
        read_record(env, given, &wanted) < 0) {
        return NULL;
    }
    if (wanted.condition == SG_TRUE) {
        Py_RETURN_NONE;
    }
    bool consistent;
    sg_status status =
        sg_env_record(&env->core, wanted.condition, wanted.kind, wanted.deferred, &consistent);
    if (status != SG_OK) {
        return sg_shape_env_raise(env, status);
    }
    if (!consistent) {
        return PyErr_Format(env->state->errors[SG_ERROR_RUNTIME_ASSERT],
                            "%S contradicts the conditions before it", given[CONDITION]);
    }
    sg_record *record = &env->core.records.items[env->core.records.count - 1];
    record->place = Py_NewRef(given[FILENAME]);
    record->position = wanted.position;
    record->message = given[MESSAGE] == Py_None ? NULL : Py_NewRef(given[MESSAGE]);
    Py_RETURN_NONE;
}

/* Leaves out plain ints, which a specialised size may have become. */
static sg_status read_order(sg_env_object *env, PyObject *sequence, sg_exprs *order) {
    PyObject *items = PySequence_Tuple(sequence);
    sg_status status = items ? SG_OK : SG_NO_VALUE;
    for (Py_ssize_t i = 0; status == SG_OK && i < PyTuple_GET_SIZE(items); i++) {
        sg_expr e = sg_sym_unwrap(env, PyTuple_GET_ITEM(items, i));
        const sg_node *node = sg_expr_node(&env->core.arena, e);
        if (e != SG_NONE && (node->type != SG_TYPE_INT || node->count != 0)) {
            PyErr_SetString(PyExc_TypeError, "the order must list integer symbols");
        }
        status = PyErr_Occurred()          ? SG_NO_VALUE
                 : node->kind == SG_SYMBOL ? SG_PUSH(&env->host, order, e)
                                           : SG_OK;
    }
    Py_XDECREF(items);
    return status;
}

PyObject *sg_shape_env_smallest(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                                PyObject *keywords) {
    sg_signature signature = {"_smallest", (const char *const[]){"cond", "order", NULL}, 2, 2};
    PyObject *given[2];
    if (sg_arguments_parse(&signature, args, count, keywords, given) < 0) {
        return NULL;
    }
    sg_exprs order = {0};
    sg_verdict found = SG_VERDICT_UNKNOWN;
    sg_model model;
    sg_status status = read_order(env, given[1], &order);
    if (status == SG_OK) {
        sg_expr condition = take_condition(env, Py_NewRef(given[0]));
        status = condition == SG_NONE ? SG_NO_VALUE
                                      : sg_solver_smallest(env->core.solver, condition, order.items,
                                                           order.count, &found, &model);
    }
    sg_memory_free(&env->host, order.items);
    if (status != SG_OK) {
        return sg_shape_env_raise(env, status);
    }
    return found == SG_VERDICT_TRUE
               ? sg_model_to_python(env, model)
               : PyUnicode_FromString(found == SG_VERDICT_FALSE ? "none" : "unknown");
}

static int add_replacement(sg_env_object *env, uint32_t index, PyObject *replacements) {
    sg_symbol symbol = env->core.symbols.items[index];
    sg_expr e = symbol.expr;
    if (sg_shape_env_enter(env) < 0) {
        return -1;
    }
    sg_status status =
        symbol.type == SG_TYPE_INT ? sg_solver_replacement(env->core.solver, e, &e) : SG_OK;
    if (status == SG_OK && e == symbol.expr) {
        return 0;
    }
    PyObject *value = status == SG_OK ? sg_sym_wrap(env, e) : sg_shape_env_raise(env, status);
    int result =
        value ? PyDict_SetItem(replacements, PyList_GET_ITEM(env->names, index), value) : -1;
    Py_XDECREF(value);
    return result;
}

PyObject *sg_shape_env_replacements(PyObject *self, void *Py_UNUSED(closure)) {
    sg_env_object *env = (sg_env_object *)self;
    PyObject *replacements = PyDict_New();
    for (uint32_t i = 0; replacements && i < env->core.symbols.count; i++) {
        if (add_replacement(env, i, replacements) < 0) {
            Py_CLEAR(replacements);
        }
    }
    return replacements;
}

PyObject *sg_shape_env_configure_solver(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                                        PyObject *keywords) {
    sg_signature signature = {"_solver_settings", (const char *const[]){"budget", "skip", NULL}, 0,
                              0};
    PyObject *given[] = {Py_None, Py_None};
    if (sg_arguments_parse(&signature, args, count, keywords, given) < 0) {
        return NULL;
    }
    sg_solver_settings *settings = sg_solver_settings_of(env->core.solver);
    uint64_t budget = given[0] == Py_None ? settings->budget : PyLong_AsUnsignedLongLong(given[0]);
    int skip[] = {settings->skip[0], settings->skip[1], settings->skip[2]};
    if (PyErr_Occurred() ||
        (given[1] != Py_None && !PyArg_Parse(given[1], "(ppp)", skip, skip + 1, skip + 2)) ||
        sg_shape_env_enter(env) < 0) {
        return NULL;
    }
    settings->budget = budget;
    for (int rung = 0; rung < SG_RUNG_LINEAR; rung++) {
        settings->skip[rung] = skip[rung];
    }
    return PyLong_FromUnsignedLongLong(budget);
}

PyObject *sg_shape_env_solver_counters(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const sg_solver_counters *counters =
        sg_solver_counters_of(((sg_env_object *)self)->core.solver);
    const uint64_t *answered = counters->answered;
    return Py_BuildValue("{sKsKsKsKsKsKsK}", "memo", answered[SG_RUNG_MEMO], "intervals",
                         answered[SG_RUNG_INTERVALS], "models", answered[SG_RUNG_MODELS], "linear",
                         answered[SG_RUNG_LINEAR], "products", answered[SG_RUNG_PRODUCTS],
                         "unknown", counters->unknown, "work", counters->work);
}
