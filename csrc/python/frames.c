/* Tells the user's frames from the libraries', by the name of the module that each runs in. */
#include "python/symbolic.h"

#include <string.h>

static bool runs_in(const sg_state *state, PyFrameObject *frame, const char *const *packages) {
    PyObject *globals = PyFrame_GetGlobals(frame);
    PyObject *name = PyDict_GetItem(globals, state->strings[SG_STRING_DUNDER_NAME]);
    bool found = false;
    if (name && PyUnicode_Check(name) && PyUnicode_IS_ASCII(name)) {
        const char *text = PyUnicode_DATA(name);
        size_t length = strcspn(text, ".");
        for (; *packages && !found; packages++) {
            found = strncmp(text, *packages, length) == 0 && (*packages)[length] == '\0';
        }
    }
    Py_DECREF(globals);
    return found;
}

/* A new reference to the innermost frame outside `packages`, or failing that the outermost. */
static PyFrameObject *first_frame_outside(const sg_state *state, const char *const *packages) {
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frame && runs_in(state, frame, packages)) {
        PyFrameObject *caller = PyFrame_GetBack(frame);
        if (!caller) {
            PyErr_Clear(); /* a frame that could not be made only costs us a better line */
            break;
        }
        Py_SETREF(frame, caller);
    }
    return frame;
}

static const char *const LIBRARIES[] = {"shapeguard", "numpy", "torch", NULL};

bool sg_frames_called_by_user(const sg_state *state) {
    /* isinstance(n, numbers.Integral) asks through abc, on its caller's behalf. */
    PyFrameObject *frame = first_frame_outside(state, (const char *const[]){"abc", NULL});
    bool by_user = frame && !runs_in(state, frame, LIBRARIES);
    Py_XDECREF(frame);
    return by_user;
}

bool sg_frames_called_from(const sg_state *state, const char *package) {
    PyFrameObject *frame = PyEval_GetFrame();
    return frame && runs_in(state, frame, (const char *const[]){package, NULL});
}

PyCodeObject *sg_frames_user_code(const sg_state *state, int *offset) {
    PyFrameObject *frame = first_frame_outside(state, LIBRARIES);
    if (!frame) {
        return NULL;
    }
    *offset = PyFrame_GetLasti(frame);
    PyCodeObject *code = PyFrame_GetCode(frame);
    Py_DECREF(frame);
    return code;
}

void sg_records_locate(sg_env_object *env, uint32_t first, PyObject *message) {
    if (first >= env->core.records.count) {
        return;
    }
    PyObject *error_type;
    PyObject *error;
    PyObject *traceback;
    PyErr_Fetch(&error_type, &error, &traceback);
    int offset = 0;
    PyCodeObject *code = sg_frames_user_code(env->state, &offset);
    PyErr_Restore(error_type, error, traceback);
    for (uint32_t i = first; i < env->core.records.count; i++) {
        sg_record *record = &env->core.records.items[i];
        if (!record->place && !record->message) {
            record->place = Py_XNewRef(code);
            record->position = offset;
            record->message = Py_XNewRef(message);
        }
    }
    Py_XDECREF(code);
}

void sg_record_release(sg_record *record) {
    PyObject *place = record->place;
    PyObject *message = record->message;
    record->place = record->message = NULL;
    Py_XDECREF(place);
    Py_XDECREF(message);
}

/* The place is a code object with an offset in it, or a file's name with a line. */
int sg_record_origin(const sg_record *record, PyObject **filename, int *lineno,
                     PyObject **message) {
    PyObject *place = record->place;
    *lineno = record->position;
    if (place && PyCode_Check(place)) {
        *lineno = PyCode_Addr2Line((PyCodeObject *)place, record->position);
        place = ((PyCodeObject *)place)->co_filename;
    }
    *filename = place ? Py_NewRef(place) : PyUnicode_FromString("<unknown>");
    *message = *filename ? Py_NewRef(record->message ? record->message : Py_None) : NULL;
    return *filename ? 0 : -1;
}
