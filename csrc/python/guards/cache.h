/* GuardedCache: the hit path of a compiled function.
 *
 * A call goes to the first entry whose checks it passes. If there is none, or if this thread is in
 * the middle of a trace, it goes to the method `_miss`, which a subclass supplies. */
#ifndef SG_PYTHON_GUARDS_CACHE_H
#define SG_PYTHON_GUARDS_CACHE_H

#include "python/module.h"

extern PyType_Spec sg_cache_spec;

#endif
