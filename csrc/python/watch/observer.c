#include "python/watch/observer.h"

#include <structmember.h>

#include "python/objects.h"
#include "python/watch/histogram.h"
#include "python/watch/history.h"
#include "python/watch/sample.h"

enum { MAX_FORMS = 128 };

typedef struct {
    PyObject_HEAD vectorcallfunc vectorcall;
    sg_binder *binder;
    PyObject *function; /* None makes the observer a forward pre-hook */
    unsigned long long steps;
    bool expects; /* a form without `expected` then has no familiar step */
    char removed, marking;
    int detours; /* while above 0, no step is familiar */
    uint32_t form_count, last_form;
    uint64_t last_state;
    sg_history history;
    sg_histogram *histograms; /* one for each column of the history */
    sg_form *forms[MAX_FORMS];
    sg_seen kinds, changes;
} observer;

static int take_sample(sg_form *form, PyObject *const *values, sg_sample *sample) {
    sg_frame *frame = sg_frame_open(form->program);
    if (frame == NULL) {
        return -1;
    }
    int passed = sg_frame_run(frame, values);
    passed = passed > 0 ? sg_sample_read(sample, form, frame) : passed;
    sg_frame_close(frame);
    return passed;
}

/* The program reads nothing, so its machine is all of it. An overflow is left to Python. */
static inline int is_expected(sg_program *program, const sg_sample *sample) {
    sg_frame *frame = sg_watch_open(program, sample->values, sample->count);
    if (frame == NULL) {
        return -1;
    }
    const sg_machine *machine = &program->machine;
    bool passed = sg_machine_is_met(machine, frame->registers) ||
                  sg_machine_run(machine, frame->registers, &frame->instruction) == SG_RUN_PASSED;
    sg_frame_close(frame);
    return passed;
}

static inline uint64_t change_of(const observer *self, const sg_sample *sample) {
    return sg_hash_mix(self->last_state * 3, sample->state << 1U);
}

static inline void widen(observer *self, const sg_form *form, uint32_t number, uint64_t span,
                         const sg_sample *sample) {
    sg_span_widen(&self->history.columns[form->numbers[number].column][span],
                  sample->values[number]);
}

/* A step counts only the numbers that move. This catches up on the others. */
static int count_constants(observer *self, sg_form *form) {
    uint64_t steps = form->uncounted;
    form->uncounted = 0;
    for (uint32_t i = 0; steps && i < form->count; i++) {
        const sg_number *number = &form->numbers[i];
        if (number->column != SG_NO_COLUMN && sg_number_is_constant(number) &&
            sg_histogram_add(&self->histograms[number->column], (int64_t)number->relation.shift,
                             steps) < 0) {
            return -1;
        }
    }
    return 0;
}

static inline int count_number(observer *self, const sg_form *form, uint32_t number,
                               const sg_sample *sample) {
    int32_t column = form->numbers[number].column;
    return column == SG_NO_COLUMN
               ? 0
               : sg_histogram_count(&self->histograms[column], sample->values[number]);
}

static inline void commit(observer *self, sg_form *form, const sg_sample *sample, uint64_t step) {
    uint64_t span = sg_history_span_of(&self->history, step - 1);
    uint64_t first_step = (span << self->history.shift) + 1;
    if (first_step == form->last_span) {
        for (uint32_t i = 0; i < form->moving_count; i++) {
            widen(self, form, form->moving[i], span, sample);
        }
    } else {
        for (uint32_t i = 0; i < form->count; i++) {
            if (form->numbers[i].column != SG_NO_COLUMN) {
                widen(self, form, i, span, sample);
            }
        }
    }
    form->last_span = first_step;
    form->last_kind = sample->kind;
    self->last_form = form->index;
    self->last_state = sample->state;
}

/* 1 if the step was familiar, and is now counted; else 0, or -1 with an exception. */
static inline int observe_familiar(observer *self, PyObject *const *values) {
    if (self->form_count == 0 || self->detours > 0) {
        return 0;
    }
    sg_sample sample;
    uint32_t last = self->last_form;
    sg_form *form = self->forms[last];
    int found = take_sample(form, values, &sample);
    for (uint32_t i = 0; found == 0 && i < self->form_count; i++) {
        form = self->forms[i];
        found = i == last ? 0 : take_sample(form, values, &sample);
    }
    if (found > 0 && self->expects) {
        found = form->expected ? is_expected(form->expected, &sample) : 0;
    }
    if (found <= 0) {
        return found;
    }
    if (!sg_sample_keeps_relations(&sample, form) ||
        (sample.kind != form->last_kind && sg_seen_vacancy(&self->kinds, sample.kind)) ||
        (sample.state != self->last_state &&
         sg_seen_vacancy(&self->changes, change_of(self, &sample)))) {
        return 0;
    }
    commit(self, form, &sample, ++self->steps);
    form->uncounted++;
    for (uint32_t i = 0; i < form->moving_count; i++) {
        if (count_number(self, form, form->moving[i], &sample) < 0) {
            return -1;
        }
    }
    return 1;
}

/* Gives what to call next: `function`, what a trace puts in its place, or None. */
static PyObject *observe(observer *self, PyObject *const *args, Py_ssize_t count,
                         PyObject *keywords) {
    if (self->binder == NULL) {
        return sg_object_refuse_use(self);
    }
    sg_bound bound;
    int familiar = sg_binder_bind(self->binder, args, count, keywords, &bound) < 0
                       ? sg_checks_swallow_error()
                   : self->removed ? 1
                                   : observe_familiar(self, bound.values);
    sg_bound_release(&bound);
    if (familiar < 0) {
        return NULL;
    }
    PyObject *next = familiar
                         ? Py_NewRef(self->function)
                         : sg_watch_ask_python((PyObject *)self, "_learn", args, count, keywords);
    if (self->marking && next != NULL) {
        PyObject *answer = sg_watch_ask_python((PyObject *)self, "_mark", args, count, keywords);
        if (answer == NULL) {
            Py_CLEAR(next);
        }
        Py_XDECREF(answer);
    }
    return next;
}

/* Takes (module, args, kwargs). */
static PyObject *call_as_hook(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyTuple_Check(args[1]) || !PyDict_Check(args[2])) {
        return PyErr_Format(PyExc_TypeError,
                            "only the watch of a function can be called; "
                            "call a watched module itself, and iterate the watch of an iterable");
    }
    if (PyDict_GET_SIZE(args[2]) == 0) {
        return observe((observer *)self, PySequence_Fast_ITEMS(args[1]), PyTuple_GET_SIZE(args[1]),
                       NULL);
    }
    PyObject *method = PyObject_GetAttrString(self, "_observe");
    PyObject *answer = method ? PyObject_Call(method, args[1], args[2]) : NULL;
    Py_XDECREF(method);
    return answer;
}

static PyObject *observer_vectorcall(PyObject *object, PyObject *const *args, size_t flagged_count,
                                     PyObject *keywords) {
    observer *self = (observer *)object;
    if (self->function == Py_None) {
        return call_as_hook(object, args, PyVectorcall_NARGS(flagged_count));
    }
    PyObject *function = observe(self, args, PyVectorcall_NARGS(flagged_count), keywords);
    PyObject *result =
        function ? PyObject_Vectorcall(function, args, flagged_count, keywords) : NULL;
    Py_XDECREF(function);
    return result;
}

static PyObject *observer_pass_on(observer *self, PyObject *batch) {
    PyObject *answer = observe(self, &batch, 1, NULL);
    Py_XDECREF(answer);
    return answer ? Py_NewRef(batch) : NULL;
}

static PyObject *observer_count_step(observer *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromUnsignedLongLong(++self->steps);
}

static void list_moving_numbers(sg_form *form) {
    form->moving_count = 0;
    for (uint32_t i = 0; i < form->count; i++) {
        const sg_number *number = &form->numbers[i];
        if (number->column != SG_NO_COLUMN && !sg_number_is_constant(number)) {
            form->moving[form->moving_count++] = (uint16_t)i;
        }
    }
}

static int reserve_columns(observer *self, Py_ssize_t count) {
    Py_ssize_t known = self->history.column_count;
    if (count <= known) {
        return 0;
    }
    sg_histogram *grown = PyMem_Realloc(self->histograms, (size_t)count * sizeof *grown);
    if (grown == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    memset(&grown[known], 0, (size_t)(count - known) * sizeof *grown);
    self->histograms = grown;
    return sg_history_reserve(&self->history, count);
}

static int read_columns(observer *self, sg_form *form, PyObject *columns) {
    for (uint32_t i = 0; i < form->count; i++) {
        PyObject *item = PyTuple_GET_ITEM(columns, i);
        Py_ssize_t column = item == Py_None ? SG_NO_COLUMN : PyLong_AsSsize_t(item);
        if (item != Py_None && (column < 0 || column >= SG_HISTORY_MAX_COLUMNS)) {
            PyErr_SetString(PyExc_ValueError, "a column is None or a small index");
            return -1;
        }
        if (reserve_columns(self, column + 1) < 0) {
            return -1;
        }
        form->numbers[i].column = (int32_t)column;
    }
    return 0;
}

static PyObject *observer_add_form(observer *self, PyObject *args) {
    PyObject *program = NULL, *columns = NULL;
    if (self->binder == NULL) {
        return sg_object_refuse_use(self);
    }
    if (!PyArg_ParseTuple(args, "OO!:_add_form", &program, &PyTuple_Type, &columns)) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_GET_SIZE(columns);
    if (self->form_count == MAX_FORMS || count > SG_SAMPLE_MAX_NUMBERS) {
        return PyErr_Format(PyExc_ValueError, "a watch has at most %d forms of %d numbers",
                            MAX_FORMS, SG_SAMPLE_MAX_NUMBERS);
    }
    sg_form *form = PyMem_Calloc(1, sizeof *form + ((size_t)count * sizeof *form->numbers));
    if (form == NULL) {
        return PyErr_NoMemory();
    }
    form->index = self->form_count;
    form->count = (uint32_t)count;
    if (read_columns(self, form, columns) == 0) {
        form->program = sg_watch_program((PyObject *)self, program, self->binder->count, 0);
    }
    if (form->program == NULL) {
        PyMem_Free(form);
        return NULL;
    }
    list_moving_numbers(form);
    self->forms[self->form_count++] = form;
    return PyLong_FromUnsignedLong(form->index);
}

static sg_form *form_at(const observer *self, Py_ssize_t index) {
    if (index < 0 || index >= self->form_count) {
        PyErr_Format(PyExc_IndexError, "there is no form %zd", index);
        return NULL;
    }
    return self->forms[index];
}

static PyObject *observer_relate(observer *self, PyObject *args) {
    Py_ssize_t index = 0, number = 0, partner = 0;
    unsigned long long scale = 0, factor = 0, shift = 0;
    sg_form *form =
        PyArg_ParseTuple(args, "nnKKnK:_relate", &index, &number, &scale, &factor, &partner, &shift)
            ? form_at(self, index)
            : NULL;
    if (form == NULL) {
        return NULL;
    }
    if (number < 0 || number >= form->count || partner < 0 || partner >= form->count) {
        return PyErr_Format(PyExc_IndexError, "the form has %u numbers", form->count);
    }
    if (count_constants(self, form) < 0) {
        return NULL;
    }
    form->numbers[number].relation = (sg_relation){scale, factor, shift, (uint32_t)partner};
    list_moving_numbers(form);
    Py_RETURN_NONE;
}

static PyObject *observer_expect(observer *self, PyObject *args) {
    Py_ssize_t index = 0;
    PyObject *program = NULL;
    sg_form *form =
        PyArg_ParseTuple(args, "nO:_expect", &index, &program) ? form_at(self, index) : NULL;
    if (form == NULL) {
        return NULL;
    }
    if (form->expected == NULL) {
        form->expected = sg_watch_program((PyObject *)self, program, 0, form->count);
    }
    return form->expected ? Py_NewRef(Py_None) : NULL;
}

static PyObject *observer_record(observer *self, PyObject *args) {
    Py_ssize_t index = 0;
    unsigned long long step = 0;
    PyObject *values = NULL;
    sg_form *form = PyArg_ParseTuple(args, "nKO!:_record", &index, &step, &PyTuple_Type, &values)
                        ? form_at(self, index)
                        : NULL;
    if (form == NULL) {
        return NULL;
    }
    if (step == 0 || step > self->steps || PyTuple_GET_SIZE(values) != self->binder->count) {
        return PyErr_Format(PyExc_ValueError, "expected a counted step, and a value per parameter");
    }
    sg_sample sample;
    int passed = take_sample(form, PySequence_Fast_ITEMS(values), &sample);
    if (passed <= 0) {
        return passed < 0 ? NULL : Py_NewRef(Py_None);
    }
    unsigned long long before = self->last_state, state = sample.state;
    bool changed = state != before && sg_seen_add(&self->changes, change_of(self, &sample));
    bool new_kind = sg_seen_add(&self->kinds, sample.kind);
    bool related = sg_sample_keeps_relations(&sample, form);
    form->last_span = 0; /* a constant may just have moved */
    commit(self, form, &sample, step);
    for (uint32_t i = 0; i < form->count; i++) {
        if (count_number(self, form, i, &sample) < 0) {
            return NULL;
        }
    }
    return Py_BuildValue("OOOKK", new_kind ? Py_True : Py_False, related ? Py_False : Py_True,
                         changed ? Py_True : Py_False, before, state);
}

static PyObject *observer_history(observer *self, PyObject *Py_UNUSED(ignored)) {
    return sg_history_to_python(&self->history, self->steps);
}

static PyObject *observer_histogram(observer *self, PyObject *argument) {
    Py_ssize_t column = PyLong_AsSsize_t(argument);
    if (column < 0 || column >= self->history.column_count) {
        return PyErr_Occurred() ? NULL
                                : PyErr_Format(PyExc_IndexError, "there is no column %zd", column);
    }
    for (uint32_t i = 0; i < self->form_count; i++) {
        if (count_constants(self, self->forms[i]) < 0) {
            return NULL;
        }
    }
    return sg_histogram_to_python(&self->histograms[column]);
}

static PyObject *observer_is_saturated(observer *self, PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(sg_seen_is_full(&self->kinds));
}

static PyObject *observer_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(keywords)) {
    return sg_watch_new_callable(type, observer_vectorcall);
}

static int observer_init(observer *self, PyObject *args, PyObject *keywords) {
    static const char *const parameters[] = {"binder", "function", "expects", NULL};
    sg_state *state = sg_module_state_of(Py_TYPE(self));
    PyObject *binder = NULL, *function = NULL;
    int expects = 0;
    if (state == NULL ||
        !PyArg_ParseTupleAndKeywords(args, keywords, "O!Op:Observer", (char **)parameters,
                                     state->checks->classes[SG_CHECKS_BINDER], &binder, &function,
                                     &expects)) {
        return -1;
    }
    if (self->binder != NULL) {
        return sg_object_refuse_init(self);
    }
    self->binder = (sg_binder *)Py_NewRef(binder);
    self->function = Py_NewRef(function);
    self->expects = expects;
    return 0;
}

static int observer_traverse(observer *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->binder);
    Py_VISIT(self->function);
    for (uint32_t i = 0; i < self->form_count; i++) {
        Py_VISIT(self->forms[i]->program);
        Py_VISIT(self->forms[i]->expected);
    }
    return 0;
}

static int observer_clear(PyObject *object) {
    observer *self = (observer *)object;
    Py_CLEAR(self->binder);
    Py_CLEAR(self->function);
    while (self->form_count > 0) {
        sg_form *form = self->forms[--self->form_count];
        Py_DECREF(form->program);
        Py_XDECREF(form->expected);
        PyMem_Free(form);
    }
    for (uint32_t i = 0; i < self->history.column_count; i++) {
        sg_histogram_free(&self->histograms[i]);
    }
    PyMem_Free(self->histograms);
    self->histograms = NULL;
    sg_history_free(&self->history);
    return 0;
}

static void observer_dealloc(PyObject *self) {
    sg_object_dealloc(self, observer_clear);
}

static PyMethodDef methods[] = {
    {"_observe", SG_METHOD(observe), METH_FASTCALL | METH_KEYWORDS,
     "_observe($self, /, *args, **kwargs)\n--\n\nOne step."},
    {"_pass_on", SG_METHOD(observer_pass_on), METH_O,
     "_pass_on($self, batch, /)\n--\n\nOne step of one argument, which it gives back."},
    {"_count_step", SG_METHOD(observer_count_step), METH_NOARGS,
     "_count_step($self, /)\n--\n\nCounts a step that was not familiar. Gives its number."},
    {"_add_form", SG_METHOD(observer_add_form), METH_VARARGS,
     "_add_form($self, program, columns, /)\n--\n\nGives its index."},
    {"_relate", SG_METHOD(observer_relate), METH_VARARGS,
     "_relate($self, form, number, scale, factor, partner, shift, /)\n--\n\n"
     "Sets the relation that a number has kept so far."},
    {"_expect", SG_METHOD(observer_expect), METH_VARARGS,
     "_expect($self, form, program, /)\n--\n\nSets, once, what a form's numbers have to pass."},
    {"_record", SG_METHOD(observer_record), METH_VARARGS,
     "_record($self, form, step, values, /)\n--\n\n"
     "Takes in a step, and says what was new in it. None if it is not of that form."},
    {"_history", SG_METHOD(observer_history), METH_NOARGS,
     "_history($self, /)\n--\n\nThe steps in a span, and each column's range over each span."},
    {"_histogram", SG_METHOD(observer_histogram), METH_O,
     "_histogram($self, column, /)\n--\n\nThe greatest size, count and shortfall of each bin."},
    {"_is_saturated", SG_METHOD(observer_is_saturated), METH_NOARGS,
     "_is_saturated($self, /)\n--\n\nWhether new kinds of step are no longer told apart."},
    {0},
};

static PyMemberDef members[] = {
    {"steps", T_ULONGLONG, offsetof(observer, steps), READONLY, "The calls or batches so far."},
    {"_removed", T_BOOL, offsetof(observer, removed), 0, NULL},
    {"_marking", T_BOOL, offsetof(observer, marking), 0, NULL},
    {"_detours", T_INT, offsetof(observer, detours), 0, NULL},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(observer, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Observer(binder, function, expects)\n--\n\n"
                "The part of a watch that runs at every step."},
    {Py_tp_new, observer_new},
    {Py_tp_init, observer_init},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_traverse, observer_traverse},
    {Py_tp_clear, observer_clear},
    {Py_tp_dealloc, observer_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec sg_observer_spec = {
    .name = "shapeguard._C.Observer",
    .basicsize = sizeof(observer),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
             Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = slots,
};
