"""Tracing a function along each of its paths through a declared range of sizes."""

from shapeguard.explorer.formulas import short_condition
from shapeguard.explorer.frontier import Frontier
from shapeguard.explorer.paths import Path, Step, explore, trace_path
from shapeguard.explorer.points import Cube, Point, point_text
from shapeguard.explorer.space import SizeSpace
from shapeguard.explorer.subject import Subject

__all__ = [
    "Cube",
    "Frontier",
    "Path",
    "Point",
    "SizeSpace",
    "Step",
    "Subject",
    "explore",
    "point_text",
    "short_condition",
    "trace_path",
]
