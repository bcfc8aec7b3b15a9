"""A way out of a trace, for tests of what a stand-in does once its trace has ended."""

import gc
import sys
import threading

from shapeguard.adapters.numpy.proxy import ArrayProxy


def escape(found, *values):
    """A trace does not look into `sys`, so it does not see this change to `found`."""
    sys.call_tracing(list.extend, (found, values))


def in_another_thread(work):
    """A trace follows the work of a plain thread that the function makes, but not a timer's."""
    (timer := threading.Timer(0, work)).start()
    timer.join()


def is_stand_in(array):
    """Inside a trace, `type` gives the class that the array stands for, unlike the collector."""
    return any(each is ArrayProxy for each in gc.get_referents(array))
