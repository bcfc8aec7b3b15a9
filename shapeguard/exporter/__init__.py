"""Programs that hold over a declared range of sizes, and their files."""

from shapeguard.exporter.exporting import export
from shapeguard.exporter.program import ExportedProgram, load

__all__ = ["ExportedProgram", "export", "load"]
