#include "python/watch/contract_call.h"

#include <structmember.h>

#include "python/objects.h"
#include "python/watch/watch.h"

enum { MAX_PROGRAMS = 32, MAX_CARRIED = 64 };

typedef struct {
    sg_program *arguments; /* its outputs are the `given` values of the results' programs */
    PyObject *token;       /* None if the result is not checked */
    uint32_t result_count;
    sg_program *results[MAX_PROGRAMS];
} contract_form;

typedef struct {
    PyObject_HEAD vectorcallfunc vectorcall;
    PyObject *function;
    sg_binder *binder;
    uint32_t form_count;
    contract_form *forms[MAX_PROGRAMS];
} contract_call;

typedef struct {
    contract_form *form;
    uint32_t count;
    int64_t sizes[MAX_CARRIED];
} carried_sizes;

static inline int match_arguments(contract_call *self, PyObject *const *values,
                                  carried_sizes *carried) {
    int passed = 0;
    for (uint32_t i = 0; passed == 0 && i < self->form_count; i++) {
        carried->form = self->forms[i];
        sg_frame *frame = sg_frame_open(carried->form->arguments);
        if (frame == NULL) {
            return -1;
        }
        passed = sg_frame_run(frame, values);
        carried->count = passed > 0 ? frame->program->machine.outputs.count : 0;
        for (uint32_t k = 0; k < carried->count; k++) {
            carried->sizes[k] = sg_frame_output(frame, k);
        }
        sg_frame_close(frame);
    }
    return passed;
}

static inline int match_result(const carried_sizes *carried, PyObject *result) {
    int passed = 0;
    for (uint32_t i = 0; passed == 0 && i < carried->form->result_count; i++) {
        sg_frame *frame = sg_watch_open(carried->form->results[i], carried->sizes, carried->count);
        if (frame == NULL) {
            return -1;
        }
        passed = sg_frame_run(frame, &result);
        sg_frame_close(frame);
    }
    return passed;
}

/* Gives `result`, or releases it and gives NULL. */
static PyObject *check_result_in_python(PyObject *self, PyObject *token, PyObject *sizes,
                                        PyObject *result) {
    PyObject *answer =
        sizes ? PyObject_CallMethod(self, "_check_result", "OOO", token, sizes, result) : NULL;
    if (answer == NULL) {
        Py_CLEAR(result);
    }
    Py_XDECREF(answer);
    return result;
}

static PyObject *sizes_to_python(const carried_sizes *carried) {
    PyObject *sizes = PyTuple_New(carried->count);
    for (uint32_t k = 0; sizes && k < carried->count; k++) {
        PyObject *size = PyLong_FromLongLong(carried->sizes[k]);
        if (size == NULL) {
            Py_CLEAR(sizes);
        } else {
            PyTuple_SET_ITEM(sizes, k, size);
        }
    }
    return sizes;
}

static PyObject *call_slowly(contract_call *self, PyObject *const *args, size_t flagged_count,
                             PyObject *keywords) {
    PyObject *pending = sg_watch_ask_python((PyObject *)self, "_check_arguments", args,
                                            PyVectorcall_NARGS(flagged_count), keywords);
    if (pending == NULL) {
        return NULL;
    }
    PyObject *function = NULL, *token = NULL, *sizes = NULL, *result = NULL;
    if (PyArg_ParseTuple(pending, "OOO", &function, &token, &sizes)) {
        result = PyObject_Vectorcall(function, args, flagged_count, keywords);
    }
    if (result != NULL && token != Py_None) {
        result = check_result_in_python((PyObject *)self, token, sizes, result);
    }
    Py_DECREF(pending);
    return result;
}

static PyObject *contract_vectorcall(PyObject *object, PyObject *const *args, size_t flagged_count,
                                     PyObject *keywords) {
    contract_call *self = (contract_call *)object;
    if (self->function == NULL) {
        return sg_object_refuse_use(self);
    }
    sg_bound bound;
    carried_sizes carried;
    carried.form = NULL;
    carried.count = 0;
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    bool fits = sg_binder_bind(self->binder, args, count, keywords, &bound) == 0;
    int passed = fits ? match_arguments(self, bound.values, &carried) : sg_checks_swallow_error();
    sg_bound_release(&bound);
    if (!fits || passed <= 0) {
        return passed < 0 ? NULL : call_slowly(self, args, flagged_count, keywords);
    }
    PyObject *result = PyObject_Vectorcall(self->function, args, flagged_count, keywords);
    if (result != NULL && carried.form->token != Py_None) {
        passed = match_result(&carried, result);
    }
    if (passed > 0) {
        return result;
    }
    PyObject *sizes = passed < 0 ? NULL : sizes_to_python(&carried);
    result = check_result_in_python(object, carried.form->token, sizes, result);
    Py_XDECREF(sizes);
    return result;
}

static PyObject *contract_add_arguments(contract_call *self, PyObject *args) {
    PyObject *object = NULL, *token = NULL;
    if (!PyArg_ParseTuple(args, "OO:_add_arguments", &object, &token)) {
        return NULL;
    }
    sg_program *program =
        sg_watch_program((PyObject *)self, object, self->binder ? self->binder->count : -1, 0);
    if (program == NULL) {
        return NULL;
    }
    if (self->form_count == MAX_PROGRAMS || program->machine.outputs.count > MAX_CARRIED) {
        Py_DECREF(program);
        Py_RETURN_NONE;
    }
    contract_form *form = PyMem_Calloc(1, sizeof *form);
    if (form == NULL) {
        Py_DECREF(program);
        return PyErr_NoMemory();
    }
    form->arguments = program;
    form->token = Py_NewRef(token);
    self->forms[self->form_count] = form;
    return PyLong_FromUnsignedLong(self->form_count++);
}

static PyObject *contract_add_result(contract_call *self, PyObject *args) {
    Py_ssize_t index = 0;
    PyObject *object = NULL;
    if (!PyArg_ParseTuple(args, "nO:_add_result", &index, &object)) {
        return NULL;
    }
    if (index < 0 || index >= self->form_count) {
        return PyErr_Format(PyExc_IndexError, "there is no program %zd", index);
    }
    contract_form *form = self->forms[index];
    sg_program *program =
        sg_watch_program((PyObject *)self, object, 1, form->arguments->machine.outputs.count);
    if (program == NULL) {
        return NULL;
    }
    if (form->result_count == MAX_PROGRAMS) {
        Py_DECREF(program);
        Py_RETURN_FALSE;
    }
    form->results[form->result_count++] = program;
    Py_RETURN_TRUE;
}

static PyObject *contract_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(keywords)) {
    return sg_watch_new_callable(type, contract_vectorcall);
}

static int contract_init(contract_call *self, PyObject *args, PyObject *keywords) {
    static const char *const parameters[] = {"binder", "function", NULL};
    sg_state *state = sg_module_state_of(Py_TYPE(self));
    PyObject *binder = NULL, *function = NULL;
    if (state == NULL || !PyArg_ParseTupleAndKeywords(
                             args, keywords, "O!O:ContractCall", (char **)parameters,
                             state->checks->classes[SG_CHECKS_BINDER], &binder, &function)) {
        return -1;
    }
    if (self->function != NULL) {
        return sg_object_refuse_init(self);
    }
    self->binder = (sg_binder *)Py_NewRef(binder);
    self->function = Py_NewRef(function);
    return 0;
}

static int contract_traverse(contract_call *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->function);
    Py_VISIT(self->binder);
    for (uint32_t i = 0; i < self->form_count; i++) {
        Py_VISIT(self->forms[i]->arguments);
        Py_VISIT(self->forms[i]->token);
        for (uint32_t k = 0; k < self->forms[i]->result_count; k++) {
            Py_VISIT(self->forms[i]->results[k]);
        }
    }
    return 0;
}

static int contract_clear(PyObject *object) {
    contract_call *self = (contract_call *)object;
    Py_CLEAR(self->function);
    Py_CLEAR(self->binder);
    while (self->form_count > 0) {
        contract_form *form = self->forms[--self->form_count];
        Py_DECREF(form->arguments);
        Py_DECREF(form->token);
        for (uint32_t k = 0; k < form->result_count; k++) {
            Py_DECREF(form->results[k]);
        }
        PyMem_Free(form);
    }
    return 0;
}

static void contract_dealloc(PyObject *self) {
    sg_object_dealloc(self, contract_clear);
}

static PyMethodDef methods[] = {
    {"_add_arguments", SG_METHOD(contract_add_arguments), METH_VARARGS,
     "_add_arguments($self, program, token, /)\n--\n\nIts index, or None if there is no room."},
    {"_add_result", SG_METHOD(contract_add_result), METH_VARARGS,
     "_add_result($self, index, program, /)\n--\n\nFalse if there is no room."},
    {0},
};

static PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(contract_call, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "ContractCall(binder, function)\n--\n\n"
                "Calls a function between the check of its arguments and that of its result."},
    {Py_tp_new, contract_new},
    {Py_tp_init, contract_init},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_traverse, contract_traverse},
    {Py_tp_clear, contract_clear},
    {Py_tp_dealloc, contract_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec sg_contract_call_spec = {
    .name = "shapeguard._C.ContractCall",
    .basicsize = sizeof(contract_call),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
             Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = slots,
};
