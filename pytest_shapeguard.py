"""shapeguard's pytest plugin. It imports shapeguard only when a test uses the fixture."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from shapeguard.testing import Fixture

_SECTION = "shapeguard"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("shapeguard").addoption(
        "--shapeguard-report",
        action="store_true",
        help="summarise what tests traced and verified through the shapeguard fixture",
    )


@pytest.fixture
def shapeguard(request: pytest.FixtureRequest) -> Iterator[Fixture]:
    """Empties every `compile` cache for this test, and offers `assert_traces`."""
    from shapeguard.cache import fresh_caches
    from shapeguard.testing import Fixture

    fixture = Fixture()
    with fresh_caches():
        yield fixture
        if request.config.getoption("shapeguard_report"):
            # As a section of the test's report it also arrives from other processes.
            request.node.add_report_section("teardown", _SECTION, "\n".join(fixture._summary()))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not config.getoption("shapeguard_report"):
        return
    summaries = {
        report.nodeid: text
        for reports in terminalreporter.stats.values()
        for report in reports
        for title, text in getattr(report, "sections", ())
        if title == f"Captured {_SECTION} teardown"
    }
    terminalreporter.section("shapeguard report")
    for test, text in summaries.items():
        terminalreporter.line(test)
        for line in text.splitlines():
            terminalreporter.line(f"  {line}")
    if not summaries:
        terminalreporter.line("no test traced or verified through the shapeguard fixture")
