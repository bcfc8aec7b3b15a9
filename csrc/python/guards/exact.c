#include "python/guards/exact.h"

static int add_constants(const sg_machine *machine, PyObject *values) {
    for (uint32_t i = (uint32_t)PyList_GET_SIZE(values); i < machine->code.steps.count; i++) {
        sg_value constant = sg_value_int(0);
        sg_expr_as_value(machine->code.arena, machine->code.steps.items[i].expr, &constant);
        PyObject *value = sg_value_to_python(constant);
        int status = value ? PyList_Append(values, value) : -1;
        Py_XDECREF(value);
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}

/* A size of 10**12 as an exponent would take all the memory there is. */
static int refuse_huge_result(sg_state *state, sg_op op, PyObject *const *operands) {
    if ((op != SG_OP_POW && op != SG_OP_LSHIFT) || !PyLong_Check(operands[0]) ||
        !PyLong_Check(operands[1])) {
        return 0;
    }
    PyObject *length = PyObject_CallMethod(operands[0], "bit_length", NULL);
    if (length == NULL) {
        return -1;
    }
    double bits = PyLong_AsDouble(length), count = (double)PyNumber_AsSsize_t(operands[1], NULL);
    Py_DECREF(length);
    if (bits > 0 && (op == SG_OP_POW ? (bits - 1) * count : count) > SG_MAX_EXACT_BITS) {
        PyErr_Format(state->errors[SG_ERROR_UNSUPPORTED],
                     "a guard needs an integer of more than %d bits", SG_MAX_EXACT_BITS);
        return -1;
    }
    return 0;
}

static bool has_type(PyObject *value, sg_type type) {
    return type == SG_TYPE_FLOAT ? PyFloat_Check(value) : PyLong_Check(value);
}

/* A guard that cannot be evaluated is false. */
static int failure_or_error(void) {
    if (PyErr_ExceptionMatches(PyExc_ArithmeticError) || PyErr_ExceptionMatches(PyExc_ValueError)) {
        PyErr_Clear();
        return 0;
    }
    return -1;
}

static int execute(sg_state *state, PyObject *operators, const sg_code *code,
                   const sg_instruction *next, PyObject *values) {
    sg_op op = (sg_op)next->op;
    PyObject *operands[3];
    for (int i = 0; i < 3; i++) {
        operands[i] = PyList_GET_ITEM(values, next->operands[i]);
    }
    if (refuse_huge_result(state, op, operands) < 0) {
        return -1;
    }
    PyObject *function = PyMapping_GetItemString(operators, sg_op_name(op));
    PyObject *result =
        function ? PyObject_Vectorcall(function, operands, sg_op_arity(op), NULL) : NULL;
    Py_XDECREF(function);
    if (result == NULL) {
        return failure_or_error();
    }
    bool is_requirement = next->kind >= SG_DO_REQUIRE_EQ;
    if (!is_requirement &&
        has_type(result, sg_expr_node(code->arena, code->steps.items[next->target].expr)->type)) {
        return PyList_SetItem(values, next->target, result) < 0 ? -1 : 1;
    }
    int holds = is_requirement && result == Py_True;
    Py_DECREF(result);
    return holds;
}

int sg_exact_run(sg_state *state, const sg_machine *machine, PyObject *values, uint32_t *stop) {
    PyObject *operators = PyObject_GetAttrString(state->symbols_module, "OPERATORS");
    int holds = operators == NULL || add_constants(machine, values) < 0 ? -1 : 1;
    for (uint32_t i = 0; holds > 0 && i < machine->instructions.count; i++) {
        *stop = i;
        holds = execute(state, operators, &machine->code, &machine->instructions.items[i], values);
    }
    Py_XDECREF(operators);
    return holds;
}
