/* The part of shapeguard._C behind `shapes` and `watch`. */
#ifndef SG_PYTHON_WATCH_WATCH_H
#define SG_PYTHON_WATCH_WATCH_H

#include "python/guards/frame.h"

int sg_watch_exec(PyObject *module);

/* A `tp_new` for a type that is called through `vectorcall`, which is at `tp_vectorcall_offset`.
 * So are its subclasses: their `__call__` is there for torch.compile to read, and means the same.
 */
PyObject *sg_watch_new_callable(PyTypeObject *type, vectorcallfunc vectorcall);

/* A `tp_dealloc` for a collected heap type whose `tp_clear` is `clear`. */
void sg_watch_dealloc(PyObject *self, inquiry clear);

/* `self.name(args, kwargs)`, for the arguments of a vectorcall. */
PyObject *sg_watch_ask_python(PyObject *self, const char *name, PyObject *const *args,
                              Py_ssize_t count, PyObject *keywords);

/* A new reference to `object` if it is a check program of so many parameters and given values. */
sg_program *sg_watch_program(PyObject *self, PyObject *object, Py_ssize_t parameters,
                             uint32_t given);

/* Runs a program on its parameters' values and its given values: 1, 0, or -1 with an exception. */
static inline int sg_watch_run(sg_program *program, PyObject *const *values, const int64_t *given,
                               uint32_t given_count) {
    sg_frame *frame = sg_frame_open(program);
    if (frame == NULL) {
        return -1;
    }
    for (uint32_t i = 0; i < given_count; i++) {
        frame->registers[i].integer = given[i];
    }
    int passed = sg_frame_run(frame, values);
    sg_frame_close(frame);
    return passed;
}

#endif
