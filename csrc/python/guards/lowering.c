/* _C.lower */
#include "python/checks.h"
#include "python/sym.h"

#include "expr/walk.h"
#include "lower/schedule.h"

typedef struct {
    sg_env_object *env;
    sg_placed_list known, uses;
    sg_schedule schedule;
    uint32_t *place; /* of each step of the code, among the actions */
} lowering;

static int read_pair(sg_env_object *env, PyObject *pair, sg_placed_list *list) {
    PyObject *value = NULL;
    long long position = 0;
    if (!PyTuple_Check(pair)) {
        PyErr_Format(PyExc_TypeError, "expected (value, position), got %s", Py_TYPE(pair)->tp_name);
        return -1;
    }
    sg_expr e =
        PyArg_ParseTuple(pair, "OL:lower", &value, &position) ? sg_sym_unwrap(env, value) : SG_NONE;
    if (e == SG_NONE) {
        return -1;
    }
    sg_status status = SG_PUSH(&env->state->host, list, (sg_placed){e, position});
    if (status != SG_OK) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

static int read_placed(sg_env_object *env, PyObject *pairs, sg_placed_list *list) {
    PyObject *items = PySequence_Tuple(pairs);
    int status = items ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(items); i++) {
        status = read_pair(env, PyTuple_GET_ITEM(items, i), list);
    }
    Py_XDECREF(items);
    return status;
}

static uint32_t place_of(const lowering *self, sg_expr e) {
    uint32_t step = 0;
    sg_map_get(&self->schedule.code.step_of, e, &step);
    return self->place[step];
}

/* Steals `item`, and drops the container if that is NULL. */
static void set_item(PyObject **container, Py_ssize_t index, PyObject *item) {
    if (item == NULL) {
        Py_CLEAR(*container);
    } else {
        PySequence_Fast_ITEMS(*container)[index] = item;
    }
}

static PyObject *describe_assert(const lowering *self, const sg_action *action) {
    sg_env_object *env = self->env;
    sg_exprs symbols = {0};
    sg_expr condition = env->core.records.items[action->record].condition;
    sg_status status = sg_expr_symbols(&env->core.arena, condition, &symbols);
    PyObject *operands =
        status == SG_OK ? PyTuple_New(symbols.count + 1) : sg_status_raise(env->state, status);
    PyObject *names = operands ? PyTuple_New(symbols.count) : NULL;
    for (uint32_t i = 0; operands != NULL && names != NULL && i <= symbols.count; i++) {
        sg_expr e = i == 0 ? condition : symbols.items[i - 1];
        set_item(&operands, i, PyLong_FromUnsignedLong(place_of(self, e)));
        if (operands != NULL && i > 0) {
            set_item(&names, i - 1, sg_shape_env_text(env, e));
        }
    }
    sg_memory_free(&env->state->host, symbols.items);
    PyObject *guard = operands && names ? sg_guard_new(env, action->record) : NULL;
    return Py_BuildValue("(LsN(NN))", (long long)action->position, "assert", operands, guard,
                         names);
}

static PyObject *describe_step(const lowering *self, const sg_action *action) {
    const sg_step *step = &self->schedule.code.steps.items[action->step];
    PyObject *operands = PyTuple_New(sg_step_operand_count(step));
    for (uint32_t i = 0; operands != NULL && i < sg_step_operand_count(step); i++) {
        set_item(&operands, i, PyLong_FromUnsignedLong(self->place[step->operands[i]]));
    }
    PyObject *payload = operands == NULL           ? NULL
                        : step->op == SG_OP_SYMBOL ? PyLong_FromUnsignedLong(step->operands[0])
                        : step->expr == SG_NONE    ? Py_NewRef(Py_None)
                                                   : sg_sym_wrap(self->env, step->expr);
    const char *op = step->op == SG_OP_SYMBOL  ? "known"
                     : step->op == SG_OP_CONST ? "const"
                                               : sg_op_name(step->op);
    return Py_BuildValue("(LsNN)", (long long)action->position, op, operands, payload);
}

static PyObject *describe(lowering *self) {
    const sg_schedule *schedule = &self->schedule;
    self->place = PyMem_New(uint32_t, schedule->code.steps.count);
    if (self->place == NULL) {
        return PyErr_NoMemory();
    }
    PyObject *steps = PyList_New(schedule->actions.count);
    for (uint32_t i = 0; steps != NULL && i < schedule->actions.count; i++) {
        const sg_action *action = &schedule->actions.items[i];
        if (!action->is_assert) {
            self->place[action->step] = i;
        }
        set_item(&steps, i, (action->is_assert ? describe_assert : describe_step)(self, action));
    }
    PyObject *results = steps ? PyList_New(self->uses.count) : NULL;
    for (uint32_t i = 0; results != NULL && i < self->uses.count; i++) {
        set_item(&results, i, PyLong_FromUnsignedLong(place_of(self, self->uses.items[i].expr)));
    }
    PyMem_Free(self->place);
    return Py_BuildValue("(NN)", steps, results);
}

static PyObject *refuse_unbound(sg_env_object *env, sg_expr symbol) {
    PyObject *name = sg_shape_env_text(env, symbol);
    if (name != NULL) {
        PyErr_Format(env->state->errors[SG_ERROR_UNSUPPORTED],
                     "the graph needs the value of %U, but no input or earlier result gives it",
                     name);
        Py_DECREF(name);
    }
    return NULL;
}

static PyObject *schedule_and_describe(lowering *self) {
    sg_status status =
        sg_schedule_build(&self->schedule, &self->env->core, &self->known, &self->uses);
    PyObject *result = status == SG_OK ? describe(self)
                       : self->schedule.unbound != SG_NONE
                           ? refuse_unbound(self->env, self->schedule.unbound)
                           : sg_status_raise(self->env->state, status);
    sg_schedule_free(&self->schedule);
    return result;
}

PyObject *sg_lowering_lower(PyObject *module, PyObject *args) {
    sg_state *state = sg_module_state(module);
    lowering self = {0};
    PyObject *known = NULL, *uses = NULL, *result = NULL;
    if (PyArg_ParseTuple(args, "O!OO:lower", state->classes[SG_CLASS_SHAPE_ENV], &self.env, &known,
                         &uses) &&
        sg_shape_env_enter(self.env) == 0 && read_placed(self.env, known, &self.known) == 0 &&
        read_placed(self.env, uses, &self.uses) == 0) {
        result = schedule_and_describe(&self);
    }
    sg_memory_free(&state->host, self.known.items);
    sg_memory_free(&state->host, self.uses.items);
    return result;
}
