"""A watch: each varying size over the steps, with the compilations marked."""

from __future__ import annotations

from collections.abc import Iterator

from shapeguard.display import markup
from shapeguard.display.markup import Html, box, caption, code, faint, joined, table, tag
from shapeguard.spec import text_of
from shapeguard.watcher.findings import MODEL_CAVEAT, Findings, times
from shapeguard.watcher.learning import Variable
from shapeguard.watcher.repeats import folded

MAX_CHARTS = 16
_LEFT, _TOP, _WIDTH, _HEIGHT, _BOTTOM = 56, 10, 600, 64, 22


def watch_html(title: str, findings: Findings, mismatches: tuple[str, list[str]]) -> str:
    variables, seen = findings.knowledge.variables, findings.seen
    compilations = findings.prediction.compilations
    charts = [_chart(findings, variable) for variable in variables[:MAX_CHARTS]]
    if charts:
        size = "size" if seen.span == 1 else f"sizes over each {seen.span} steps"
        compiles = [(markup.BAD, "torch.compile compiles")] if compilations else []
        charts.append(markup.legend([(markup.GOOD, size), *compiles]))
    if len(variables) > MAX_CHARTS:
        charts.append(tag("p", faint(f"and {len(variables) - MAX_CHARTS} more sizes that vary")))
    return markup.document(
        title,
        table("Inputs", ("Argument", "Type"), [tuple(map(code, row)) for row in findings.inputs()]),
        *charts,
        table("Changes", ("Step", "What"), findings.changes()),
        table(
            f"torch.compile would compile {times(len(compilations))}",
            ("Step", "Cause"),
            findings.causes(),
        ),
        tag("p", faint(MODEL_CAVEAT)) if compilations else "",
        markup.listing(*findings.advice()),
        markup.listing(*mismatches),
        markup.listing("Limits met", seen.caveats),
    )


def _chart(findings: Findings, variable: Variable) -> Html:
    axes = folded(
        str(column) + (f" ({text_of(each.term)})" if each.term != variable.name else "")
        for column, each in findings.knowledge.varying.items()
        if each.variable == variable
    )
    listed = ", ".join(axes[:4]) + ", ..." * (len(axes) > 4)
    title = f"{variable.name} in {variable.low}..{variable.high}"
    steps, bottom = findings.seen.steps, _TOP + _HEIGHT
    frame = {"x": _LEFT, "y": _TOP - 6, "width": _WIDTH, "height": _HEIGHT + 12}
    drawing = markup.picture(
        _LEFT + _WIDTH + 8,
        bottom + _BOTTOM,
        f"{title} over {steps} steps",
        tag("rect", fill=markup.UNDECIDED, opacity=0.12, **frame),
        *_markers(findings),
        *_bars(findings, variable),
        caption(_LEFT - 6, _TOP + 4, variable.high, "end"),
        caption(_LEFT - 6, bottom + 4, variable.low, "end"),
        caption(_LEFT, bottom + 19, "step 1", "start"),
        caption(_LEFT + _WIDTH, bottom + 19, f"{steps:,}", "end"),
    )
    return joined([tag("p", tag("b", title), faint(f" {listed}"), style="margin-top:1em"), drawing])


def _bars(findings: Findings, variable: Variable) -> Iterator[Html]:
    seen = findings.seen
    per_step, per_size = _WIDTH / seen.steps, _HEIGHT / (variable.high - variable.low)
    for index, span in enumerate(seen.history[variable.column]):
        if span is not None:
            low, high = span
            first, last = index * seen.span + 1, min((index + 1) * seen.span, seen.steps)
            width = (last - first + 1) * per_step
            top = _TOP + (variable.high - high) * per_size
            steps = f"step {first}" if first == last else f"steps {first} to {last}"
            tip = f"{steps}: {low}" + f"..{high}" * (low != high)
            x, height = _LEFT + (first - 1) * per_step, (high - low) * per_size + 4
            yield box(x, top - 2, max(width - 0.6, 0.6), height, markup.GOOD, tip)


def _markers(findings: Findings) -> Iterator[Html]:
    for step, cause in findings.prediction.compilations:
        x = _LEFT + (step - 0.5) * _WIDTH / findings.seen.steps
        yield box(x - 1, _TOP - 10, 2, _HEIGHT + 19, markup.BAD, f"step {step}: {cause}")
