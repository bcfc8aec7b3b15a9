/* Hands the facts of a failed run to the program's explainer, which words them. */
#include "python/guards/frame.h"
#include "python/guards/inputs.h"

#include "expr/walk.h"

static PyObject *step_failure(const sg_frame *frame) {
    const sg_program *program = frame->program;
    const sg_program_step *step = &program->steps[frame->step];
    PyObject *subject = step->kind <= SG_STEP_CALL ? Py_None : frame->slots[step->slot];
    if (step->kind != SG_STEP_ARRAY) {
        return PyObject_CallMethod(program->explainer, "step_failed", "(IO)", frame->step, subject);
    }
    const sg_mismatch *mismatch = &frame->mismatch;
    PyObject *message = sg_mismatch_explain(program->state->checks, step->pattern, subject,
                                            mismatch, PyTuple_GET_ITEM(step->operand, 0));
    if (message == NULL) {
        return NULL;
    }
    return PyObject_CallMethod(program->explainer, "array_failed", "(IOsiN)", frame->step, subject,
                               sg_mismatch_name(mismatch), mismatch->axis, message);
}

/* (step, kind, axis, text, value) */
static PyObject *describe_input(const sg_frame *frame, uint32_t input) {
    static const char *const kinds[] = {"size", "scalar", "stride", "storage_offset"};
    const sg_program *program = frame->program;
    uint32_t step = 0;
    while (program->steps[step].end_input <= input) {
        step++;
    }
    sg_reading reading = program->readings[input];
    return Py_BuildValue("(IsiON)", step, kinds[reading.kind], reading.axis,
                         PyList_GET_ITEM(program->names, input),
                         sg_frame_input(frame, &program->steps[step], input));
}

/* By input. */
static PyObject *describe_inputs(const sg_frame *frame, const sg_check *check) {
    const sg_arena *arena = &frame->program->plan.arena;
    sg_exprs symbols = {0};
    sg_status status = sg_expr_symbols(arena, check->condition, &symbols);
    if (status == SG_OK && check->cause.kind == SG_CAUSE_INPUT) {
        status = SG_PUSH(arena->host, &symbols, arena->symbols.items[check->cause.index]);
    }
    PyObject *inputs =
        status == SG_OK ? PyDict_New() : sg_status_raise(frame->program->state, status);
    for (uint32_t i = 0; inputs != NULL && i < symbols.count; i++) {
        uint32_t input = sg_expr_node(arena, symbols.items[i])->symbol;
        PyObject *entry = Py_BuildValue("(IN)", input, describe_input(frame, input));
        if (!entry ||
            PyDict_SetItem(inputs, PyTuple_GET_ITEM(entry, 0), PyTuple_GET_ITEM(entry, 1))) {
            Py_CLEAR(inputs);
        }
        Py_XDECREF(entry);
    }
    sg_memory_free(arena->host, symbols.items);
    return inputs;
}

static PyObject *guard_failure(const sg_frame *frame) {
    static const char *const causes[] = {"input", "guard", "range"};
    sg_program *program = frame->program;
    uint32_t index = sg_machine_check_at(&program->machine, frame->instruction);
    if (index == UINT32_MAX) {
        return PyErr_Format(PyExc_ArithmeticError, "an output of the check has no value");
    }
    const sg_check *check = &program->plan.checks.items[index];
    PyObject *text = sg_inputs_print(program->state, &program->plan, check, program->names);
    PyObject *inputs = text ? describe_inputs(frame, check) : NULL;
    if (inputs == NULL) {
        Py_XDECREF(text);
        return NULL;
    }
    return PyObject_CallMethod(program->explainer, "guard_failed", "(NsIN)", text,
                               causes[check->cause.kind], check->cause.index, inputs);
}

PyObject *sg_frame_failure(const sg_frame *frame) {
    return frame->step < frame->program->step_count ? step_failure(frame) : guard_failure(frame);
}

PyObject *sg_frame_reason(const sg_frame *frame) {
    PyObject *failure = sg_frame_failure(frame);
    PyObject *reason = failure ? PyObject_Str(failure) : NULL;
    Py_XDECREF(failure);
    return reason;
}

PyObject *sg_frame_raise(const sg_frame *frame) {
    PyObject *reason = sg_frame_reason(frame);
    if (reason != NULL) {
        PyErr_SetObject(frame->program->state->errors[SG_ERROR_GUARD_FAILURE], reason);
        Py_DECREF(reason);
    }
    return NULL;
}
