"""Notebook displays: static HTML and SVG, with no script and nothing to fetch."""

from shapeguard.display.traced import paths_html, traced_html
from shapeguard.display.verified import verify_html
from shapeguard.display.watched import watch_html

__all__ = ["paths_html", "traced_html", "verify_html", "watch_html"]
