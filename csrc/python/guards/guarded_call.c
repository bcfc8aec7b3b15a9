#include "python/guards/guarded_call.h"

#include <structmember.h>

#include "python/guards/frame.h"
#include "python/objects.h"

static inline PyObject *check_call(sg_guarded_call *self, PyObject *const *args, Py_ssize_t count,
                                   PyObject *keywords, sg_conclusion conclude) {
    if (self->program == NULL) {
        return sg_object_refuse_use(self);
    }
    return sg_frame_check_call(self->program, args, count, keywords, conclude, self->run);
}

static PyObject *run_or_raise(sg_frame *frame, bool passed, void *run) {
    return passed ? sg_frame_call(frame, run) : sg_frame_raise(frame);
}

static PyObject *true_or_false(sg_frame *Py_UNUSED(frame), bool passed, void *Py_UNUSED(run)) {
    return Py_NewRef(passed ? Py_True : Py_False);
}

static PyObject *true_or_reason(sg_frame *frame, bool passed, void *Py_UNUSED(run)) {
    return passed ? Py_NewRef(Py_True) : sg_frame_reason(frame);
}

static PyObject *guarded_vectorcall(PyObject *self, PyObject *const *args, size_t flagged_count,
                                    PyObject *keywords) {
    return check_call((sg_guarded_call *)self, args, PyVectorcall_NARGS(flagged_count), keywords,
                      run_or_raise);
}

static PyObject *guarded_check(sg_guarded_call *self, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    return check_call(self, args, count, keywords, true_or_false);
}

static PyObject *guarded_check_verbose(sg_guarded_call *self, PyObject *const *args,
                                       Py_ssize_t count, PyObject *keywords) {
    return check_call(self, args, count, keywords, true_or_reason);
}

static PyObject *guarded_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                             PyObject *Py_UNUSED(keywords)) {
    return sg_object_new_callable(type, guarded_vectorcall);
}

static int guarded_init(sg_guarded_call *self, PyObject *args, PyObject *keywords) {
    static const char *const parameters[] = {"program", "run", NULL};
    sg_state *state = sg_module_state_of(Py_TYPE(self));
    PyObject *program = NULL, *run = NULL;
    if (state == NULL ||
        !PyArg_ParseTupleAndKeywords(args, keywords, "O!O:GuardedCall", (char **)parameters,
                                     state->checks->classes[SG_CHECKS_PROGRAM], &program, &run)) {
        return -1;
    }
    if (self->program != NULL) {
        return sg_object_refuse_init(self);
    }
    self->program = (sg_program *)Py_NewRef(program);
    self->run = Py_NewRef(run);
    return 0;
}

static int guarded_traverse(sg_guarded_call *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->program);
    Py_VISIT(self->run);
    return 0;
}

static int guarded_clear(PyObject *object) {
    sg_guarded_call *self = (sg_guarded_call *)object;
    Py_CLEAR(self->program);
    Py_CLEAR(self->run);
    return 0;
}

static void guarded_dealloc(PyObject *self) {
    sg_object_dealloc(self, guarded_clear);
}

static PyMethodDef methods[] = {
    {"check", SG_METHOD(guarded_check), METH_FASTCALL | METH_KEYWORDS,
     "check($self, /, *args, **kwargs)\n--\n\nWhether a call with these arguments passes the "
     "guards."},
    {"check_verbose", SG_METHOD(guarded_check_verbose), METH_FASTCALL | METH_KEYWORDS,
     "check_verbose($self, /, *args, **kwargs)\n--\n\nTrue, or the reason why the guards fail."},
    {0},
};

static PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(sg_guarded_call, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "GuardedCall(program, run)\n--\n\n"
                "Checks a call, then calls `run` on its flat inputs."},
    {Py_tp_new, guarded_new},
    {Py_tp_init, guarded_init},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_traverse, guarded_traverse},
    {Py_tp_clear, guarded_clear},
    {Py_tp_dealloc, guarded_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec sg_guarded_call_spec = {
    .name = "shapeguard._C.GuardedCall",
    .basicsize = sizeof(sg_guarded_call),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
             Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = slots,
};
