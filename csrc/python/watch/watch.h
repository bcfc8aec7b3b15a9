/* The part of shapeguard._C behind `shapes` and `watch`. */
#ifndef SG_PYTHON_WATCH_WATCH_H
#define SG_PYTHON_WATCH_WATCH_H

#include "python/guards/frame.h"

int sg_watch_exec(PyObject *module);

/* sg_object_new_callable, also for a subclass with a `__call__` of its own. That is there for
 * torch.compile to read, and means the same. */
PyObject *sg_watch_new_callable(PyTypeObject *type, vectorcallfunc vectorcall);

/* `self.name(args, kwargs)`, for the arguments of a vectorcall. */
PyObject *sg_watch_ask_python(PyObject *self, const char *name, PyObject *const *args,
                              Py_ssize_t count, PyObject *keywords);

/* A new reference to `object` if it is a check program of so many parameters and given values. */
sg_program *sg_watch_program(PyObject *self, PyObject *object, Py_ssize_t parameters,
                             uint32_t given);

/* A frame with its given values in place; NULL with an exception. */
static inline sg_frame *sg_watch_open(sg_program *program, const int64_t *given, uint32_t count) {
    sg_frame *frame = sg_frame_open(program);
    for (uint32_t i = 0; frame && i < count; i++) {
        frame->registers[i].integer = given[i];
    }
    return frame;
}

#endif
