"""The command line."""

from __future__ import annotations

import argparse
import io
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shapeguard.project import findings
from shapeguard.project.settings import Settings, UsageError, is_seconds, read_settings
from shapeguard.project.showing import listing
from shapeguard.project.surveying import survey

_FORMATS = {"text": findings.as_text, "json": findings.as_json, "github": findings.as_github}
_CANNOT_RUN, _INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # As with Ctrl-C, the workers are ended too.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.run(options))
    except UsageError as error:
        print(f"shapeguard: {error}", file=sys.stderr)
        return _CANNOT_RUN
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, on_terminate)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shapeguard", description="Prove which shapes NumPy and PyTorch code is valid for."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    check = commands.add_parser(
        "check",
        help="verify each function that has a contract or jaxtyping annotations",
        description="Verify each function that has a contract or jaxtyping annotations. "
        "It imports the files that hold them, and so runs their code.",
        epilog="Exits 0 if nothing is invalid, 1 if something is, and 2 if it could not run. "
        "Settings are under [tool.shapeguard] in pyproject.toml.",
    )
    check.set_defaults(run=_check)
    check.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="a file or a folder")
    check.add_argument("--format", choices=_FORMATS, default="text")
    check.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="for each function")
    check.add_argument("-j", "--jobs", type=_count, metavar="N", help="worker processes")
    check.add_argument(
        "--strict", action="store_const", const=True, help="exit 1 for unknown and skipped too"
    )
    check.add_argument("-v", "--verbose", action="store_true", help="list valid functions too")
    show = commands.add_parser(
        "show",
        help="print a function's source with the shape of each assignment",
        description="Print the source of a function that has a contract or jaxtyping annotations, "
        "with the symbolic shape of each array that it assigns. It imports the file.",
    )
    show.set_defaults(run=_show)
    show.add_argument("function", metavar="FILE::NAME", help="as in model.py::Block.forward")
    show.add_argument("--timeout", type=_seconds, metavar="SECONDS")
    return parser


def _seconds(text: str) -> float:
    try:
        if is_seconds(seconds := float(text)):
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds up to a million")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _settings(start: Path, options: argparse.Namespace) -> Settings:
    given = {key: getattr(options, key, None) for key in ("timeout", "jobs", "strict")}
    return replace(read_settings(start), **{k: v for k, v in given.items() if v is not None})


def _check(options: argparse.Namespace) -> int:
    start = time.monotonic()
    settings = _settings(next(iter(options.paths), Path.cwd()), options)
    paths = options.paths or [settings.home / each for each in settings.paths]
    found, ran = survey(paths, settings)
    is_json = options.format == "json"
    listed = [each for each in found if is_json or options.verbose or each.is_notable]
    for text in _FORMATS[options.format](listed):
        print(text)
    if found:
        summary = findings.summary(found, time.monotonic() - start)
        print(summary, file=sys.stderr if is_json else sys.stdout)
    if not ran:
        raise UsageError("no file could be imported, so nothing was checked")
    failing = ("invalid", "unknown", "skipped") if settings.strict else ("invalid",)
    return any(each.status in failing and not each.silenced for each in found)


def _show(options: argparse.Namespace) -> int:
    file, _, name = options.function.partition("::")
    if not file or not name:
        raise UsageError(
            f"expected FILE::NAME, as in model.py::Block.forward, not {options.function}"
        )
    lines, finding = listing(Path(file), name.replace("::", "."), _settings(Path(file), options))
    print(*lines, sep="\n", flush=True)
    print(*findings.as_text([finding]), file=sys.stderr)
    return 0
