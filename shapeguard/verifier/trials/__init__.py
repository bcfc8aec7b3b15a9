"""Trying, size by size, what a path assumes of values that are made from sizes alone.

Nothing can be proved of such values, but they can be computed, with no data and no model.
"""

from shapeguard.verifier.trials.excerpt import Raised, excerpts_of
from shapeguard.verifier.trials.sweeping import Sweeper

__all__ = ["Raised", "Sweeper", "excerpts_of"]
