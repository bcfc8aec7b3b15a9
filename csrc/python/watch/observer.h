/* Observer: the part of a watch that runs at every step.
 *
 * A step is familiar if it passes one form's program, and its numbers are as expected, keep that
 * form's relations, and are of a kind, and a change of state, that were seen before. Such a step
 * only adds to the history and the histograms. Any other goes to the subclass in Python, which may
 * refuse it or
 * `_record` it:
 *
 *     _learn(args, kwargs) -> the function to call, or None
 *
 * While `_marking` is set, every step that is let through then goes to `_mark(args, kwargs)`.
 *
 * Forms are only ever added. */
#ifndef SG_PYTHON_WATCH_OBSERVER_H
#define SG_PYTHON_WATCH_OBSERVER_H

#include "python/module.h"

extern PyType_Spec sg_observer_spec;

#endif
