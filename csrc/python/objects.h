/* What the extension's heap types have in common. */
#ifndef SG_PYTHON_OBJECTS_H
#define SG_PYTHON_OBJECTS_H

#include "python/module.h"

/* A zeroed instance that is called through `vectorcall`, which is at `tp_vectorcall_offset`. A
 * subclass that keeps `__call__` is called as fast. */
PyObject *sg_object_new_callable(PyTypeObject *type, vectorcallfunc vectorcall);

/* A `tp_dealloc` for a collected heap type whose `tp_clear` is `clear`. */
void sg_object_dealloc(PyObject *self, inquiry clear);

/* Each raises TypeError. */
PyObject *sg_object_refuse_use(const void *self); /* before `__init__`; gives NULL */
int sg_object_refuse_init(const void *self);      /* a second `__init__`; gives -1 */

#endif
