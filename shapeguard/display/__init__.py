"""Notebook displays: static HTML and SVG, with no script and nothing to fetch."""

from shapeguard.costing.result import Cost, CostReport
from shapeguard.costing.usage import Usage
from shapeguard.display.costed import cost_html, usage_html
from shapeguard.display.traced import paths_html, traced_html
from shapeguard.display.verified import verify_html
from shapeguard.display.watched import watch_html
from shapeguard.displayable import Displayable
from shapeguard.exporter.program import BranchingProgram
from shapeguard.tracer import TracedProgram
from shapeguard.verifier.result import Verification
from shapeguard.watcher.base import Watch


def render(shown: Displayable) -> str:
    match shown:
        case BranchingProgram():
            return paths_html([each._recording for each in shown.paths])
        case TracedProgram():
            return traced_html(shown._recording)
        case Verification():
            return verify_html(shown)
        case Cost():
            return render(shown.report())
        case CostReport():
            return cost_html(shown._cost, shown._usage, shown._budget)
        case Usage():
            return usage_html(shown)
        case Watch():
            return watch_html(shown._title(), shown._findings(), shown._mismatch_section())
    raise TypeError(f"{type(shown).__name__} has no display")
