/* GuardedCall: a check program in front of a function of the flat inputs. */
#ifndef SG_PYTHON_GUARDS_GUARDED_CALL_H
#define SG_PYTHON_GUARDS_GUARDED_CALL_H

#include "python/guards/program.h"

typedef struct {
    PyObject_HEAD vectorcallfunc vectorcall;
    sg_program *program; /* NULL until it is initialised */
    PyObject *run;
} sg_guarded_call;

extern PyType_Spec sg_guarded_call_spec;

#endif
