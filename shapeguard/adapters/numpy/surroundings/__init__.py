"""The traced function's private view of everything outside its arguments.

Lifting an object gives what the tracing thread sees in its place: a proxy for an array, a
recording stub for a NumPy function, a twin with lifted globals and closure for one of the user's
functions, and a copy for a container that holds any of those. Modules, builtins and the user's
objects stay as they are, so other threads notice nothing and there is nothing to undo. Only the
methods of the user's classes need a hook, which `methods` provides. A twin's code comes from
`rewriting`.
"""

from shapeguard.adapters.numpy.surroundings.lifting import Surroundings

__all__ = ["Surroundings"]
