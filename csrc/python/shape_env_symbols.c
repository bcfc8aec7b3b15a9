/* ShapeEnv's ways to make a symbol. */
#include "python/symbolic.h"

#include <string.h>

static int read_integer(sg_env_object *env, const char *parameter, PyObject *object,
                        sg_int *value) {
    if (sg_sym_is(object) || !PyIndex_Check(object)) {
        PyErr_Format(PyExc_TypeError, "%s must be an int, not %s", parameter,
                     Py_TYPE(object)->tp_name);
        return -1;
    }
    PyObject *integer = PyNumber_Index(object);
    int result = integer ? sg_int_from_python(env->state, integer, value) : -1;
    Py_XDECREF(integer);
    return result;
}

static int read_range(sg_env_object *env, PyObject *min, PyObject *max, sg_range *range) {
    *range = (sg_range){.has_low = min != Py_None, .has_high = max != Py_None};
    if ((range->has_low && read_integer(env, "min", min, &range->low) < 0) ||
        (range->has_high && read_integer(env, "max", max, &range->high) < 0)) {
        return -1;
    }
    if (range->has_low && range->has_high && range->low > range->high) {
        PyErr_Format(PyExc_ValueError, "min=%S is greater than max=%S", min, max);
        return -1;
    }
    return 0;
}

static int check_name_type(PyObject *name) {
    if (name != Py_None && !PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "name must be a str or None, not %s", Py_TYPE(name)->tp_name);
        return -1;
    }
    return 0;
}

/* s0, s1, ... with a hint, u0, ... without, and f0, ... for floats; skipping what is taken. */
static PyObject *default_name(sg_env_object *env, const sg_symbol *symbol) {
    int series = symbol->type == SG_TYPE_FLOAT ? 2 : !symbol->has_hint;
    for (;; env->default_names[series]++) {
        PyObject *name = PyUnicode_FromFormat("%c%u", "suf"[series], env->default_names[series]);
        if (!name || PyDict_Contains(env->taken_names, name) == 0) {
            return name;
        }
        Py_DECREF(name);
    }
}

static int check_name(sg_env_object *env, PyObject *name, sg_symbol *symbol) {
    Py_ssize_t length;
    symbol->name = PyUnicode_AsUTF8AndSize(name, &length);
    if (!symbol->name) {
        return -1;
    }
    if (length == 0 || strlen(symbol->name) != (size_t)length) {
        PyErr_Format(PyExc_ValueError, "a name must not be empty or hold a NUL, got %R", name);
        return -1;
    }
    if (PyDict_Contains(env->taken_names, name) != 0) {
        PyErr_Format(PyExc_ValueError, "this ShapeEnv already has a symbol named %R", name);
        return -1;
    }
    return 0;
}

static int register_symbol(sg_env_object *env, PyObject *name, sg_symbol *symbol) {
    Py_ssize_t count = env->core.symbols.count;
    if (PyDict_SetItem(env->taken_names, name, Py_None) < 0) {
        return -1;
    }
    sg_status status =
        PyList_Append(env->names, name) < 0 ? SG_NO_MEMORY : sg_env_add_symbol(&env->core, symbol);
    if (status != SG_OK) {
        PyErr_Clear();
        PyDict_DelItem(env->taken_names, name);
        PyList_SetSlice(env->names, count, count + 1, NULL);
        sg_shape_env_raise(env, status);
    }
    return status == SG_OK ? 0 : -1;
}

static PyObject *add_symbol(sg_env_object *env, PyObject *given_name, sg_symbol *symbol) {
    if (check_name_type(given_name) < 0 || sg_shape_env_enter(env) < 0) {
        return NULL;
    }
    PyObject *name =
        given_name == Py_None ? default_name(env, symbol) : PyUnicode_FromObject(given_name);
    bool added =
        name && check_name(env, name, symbol) == 0 && register_symbol(env, name, symbol) == 0;
    Py_XDECREF(name);
    return added ? sg_sym_wrap(env, symbol->expr) : NULL;
}

static PyObject *add_duck(sg_env_object *env, PyObject *name, sg_symbol *symbol) {
    sg_expr hint = sg_expr_int(&env->core.arena, symbol->hint.integer);
    sg_expr shared = SG_NONE;
    if (hint == SG_NONE || (sg_map_get(&env->ducks, hint, &shared) && shared != SG_NONE)) {
        return sg_sym_wrap(env, shared);
    }
    /* The entry comes first, so that nothing can fail once the symbol exists. */
    if (sg_map_put(&env->host, &env->ducks, hint, SG_NONE) != SG_OK) {
        return PyErr_NoMemory();
    }
    PyObject *value = add_symbol(env, name, symbol);
    if (value) {
        (void)sg_map_put(&env->host, &env->ducks, hint, symbol->expr);
    }
    return value;
}

static int read_dynamic(const sg_env_object *env, PyObject *object, sg_dynamic *dynamic) {
    for (*dynamic = SG_DIM_DYNAMIC; object && *dynamic <= SG_DIM_OBLIVIOUS_SIZE; (*dynamic)++) {
        if (object == PyTuple_GET_ITEM(env->state->dim_dynamic, *dynamic)) {
            return 0;
        }
    }
    if (object) {
        PyErr_Format(PyExc_TypeError, "dynamic must be a DimDynamic, not %s",
                     Py_TYPE(object)->tp_name);
    }
    return object ? -1 : 0;
}

enum { HINT, NAME, DYNAMIC, MIN, MAX };

static int check_hint(const sg_symbol *symbol, PyObject *const *given) {
    sg_int hint = symbol->hint.integer;
    if (!symbol->range.has_low && hint < 0) {
        PyErr_Format(PyExc_ValueError, "a size cannot be negative, but the hint is %S",
                     given[HINT]);
    } else if (symbol->range.has_low && hint < symbol->range.low) {
        PyErr_Format(PyExc_ValueError, "the hint %S is below min=%S", given[HINT], given[MIN]);
    } else if (symbol->range.has_high && hint > symbol->range.high) {
        PyErr_Format(PyExc_ValueError, "the hint %S is above max=%S", given[HINT], given[MAX]);
    } else {
        return 0;
    }
    return -1;
}

PyObject *sg_shape_env_create_symbol(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                                     PyObject *keywords) {
    static const char *const NAMES[] = {"hint", "name", "dynamic", "min", "max", NULL};
    static const sg_signature SIGNATURE = {"create_symbol", NAMES, 1, 2};
    PyObject *given[] = {NULL, Py_None, NULL, Py_None, Py_None};
    sg_symbol symbol = {.type = SG_TYPE_INT};
    if (sg_arguments_parse(&SIGNATURE, args, count, keywords, given) < 0 ||
        check_name_type(given[NAME]) < 0 ||
        read_dynamic(env, given[DYNAMIC], &symbol.dynamic) < 0 ||
        read_integer(env, "hint", given[HINT], &symbol.hint.integer) < 0 ||
        read_range(env, given[MIN], given[MAX], &symbol.range) < 0 ||
        check_hint(&symbol, given) < 0) {
        return NULL;
    }
    bool bounded = symbol.range.has_low || symbol.range.has_high;
    bool specialized = env->core.settings.specialize_zero_one && !symbol.range.has_low &&
                       symbol.dynamic != SG_DIM_UNBACKED && symbol.dynamic != SG_DIM_OBLIVIOUS_SIZE;
    if (symbol.dynamic == SG_DIM_STATIC || (specialized && symbol.hint.integer < 2)) {
        return sg_int_to_python(symbol.hint.integer);
    }
    if (!symbol.range.has_low) {
        symbol.range.low = specialized ? 2 : 0;
        symbol.range.has_low = true;
    }
    symbol.has_hint = symbol.dynamic != SG_DIM_UNBACKED;
    bool shared = symbol.dynamic == SG_DIM_DUCK && env->core.settings.duck_shape && !bounded;
    return (shared ? add_duck : add_symbol)(env, given[NAME], &symbol);
}

PyObject *sg_shape_env_create_unbacked(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                                       PyObject *keywords) {
    static const char *const NAMES[] = {"name", "min", "max", NULL};
    static const sg_signature SIGNATURE = {"create_unbacked_symint", NAMES, 0, 1};
    PyObject *given[] = {Py_None, Py_None, Py_None};
    sg_symbol symbol = {.type = SG_TYPE_INT, .dynamic = SG_DIM_UNBACKED};
    if (sg_arguments_parse(&SIGNATURE, args, count, keywords, given) < 0 ||
        read_range(env, given[1], given[2], &symbol.range) < 0) {
        return NULL;
    }
    return add_symbol(env, given[0], &symbol);
}

static const char *const HINT_AND_NAME[] = {"hint", "name", NULL};

PyObject *sg_shape_env_create_integer(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                                      PyObject *keywords) {
    static const sg_signature SIGNATURE = {"_create_integer", HINT_AND_NAME, 1, 2};
    PyObject *given[] = {NULL, Py_None};
    sg_symbol symbol = {.type = SG_TYPE_INT, .has_hint = true};
    if (sg_arguments_parse(&SIGNATURE, args, count, keywords, given) < 0 ||
        read_integer(env, "hint", given[HINT], &symbol.hint.integer) < 0) {
        return NULL;
    }
    return add_symbol(env, given[NAME], &symbol);
}

PyObject *sg_shape_env_create_float(sg_env_object *env, PyObject *const *args, Py_ssize_t count,
                                    PyObject *keywords) {
    static const sg_signature SIGNATURE = {"_create_float", HINT_AND_NAME, 1, 2};
    PyObject *given[] = {NULL, Py_None};
    if (sg_arguments_parse(&SIGNATURE, args, count, keywords, given) < 0) {
        return NULL;
    }
    sg_symbol symbol = {.type = SG_TYPE_FLOAT, .has_hint = given[HINT] != Py_None};
    symbol.dynamic = symbol.has_hint ? SG_DIM_DYNAMIC : SG_DIM_UNBACKED;
    symbol.hint = sg_value_float(symbol.has_hint ? PyFloat_AsDouble(given[HINT]) : 0);
    return PyErr_Occurred() ? NULL : add_symbol(env, given[NAME], &symbol);
}
