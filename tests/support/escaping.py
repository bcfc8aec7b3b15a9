"""A way out of a trace, for tests of what a stand-in does once its trace has ended."""

import threading
from concurrent.futures import ThreadPoolExecutor


def escape(found, *values):
    """A trace follows no other thread, so it does not see this change to `found`."""
    thread = threading.Thread(target=list.extend, args=(found, values))
    thread.start()
    thread.join()


def is_stand_in(array):
    """Inside a trace, `type` gives the class that the array stands for. This asks outside it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: type(array).__module__.startswith("shapeguard")).result()
