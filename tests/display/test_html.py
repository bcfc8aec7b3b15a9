import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import shapeguard as sg

HOSTILE = "<script>alert(1)</script>&\"'"


def page(displayed):
    """Parsed strictly, so that a stray < or & is an error."""
    html = displayed._repr_html_()
    root = ET.fromstring(html)
    assert not {"script", "link", "img", "iframe"} & {element.tag for element in root.iter()}
    assert not re.search(r"https?:|url\(|@import", html)
    return root


def rows(root):
    return [["".join(cell.itertext()) for cell in row] for row in root.iter("tr")]


def tips(root):
    return [element.text for element in root.iter("title")]


def test_a_traced_program_lists_shapes_guards_and_sources():
    def fn(batch):
        x = batch[HOSTILE]
        if len(x) > 4:
            x = x[::2]
        kept = x[x > 0]
        sg.check(kept.shape[0] >= 1, HOSTILE)
        return kept

    table = rows(page(sg.minimal_fx_tracer(fn, dynamic=True)({HOSTILE: np.ones(9)})))
    assert [f"L['batch'][{HOSTILE!r}]", "float64[s0]"] in table
    joined = [" | ".join(row) for row in table]
    assert any(
        re.search(r"\(s0 \+ 1\) ?// ?2\] \| test_html.py:\d+ x = x\[::2\]", r) for r in joined
    )
    assert any(re.search(r"s0 >= 5 \| a branch \| .* if len\(x\) > 4:", row) for row in joined)
    assert any(row[:2] == ["u0 >= 1", HOSTILE] for row in table)


def test_an_exported_program_shows_each_path():
    def center(x):
        return x if len(x) == 1 else x - x.mean()

    root = page(sg.export(center, (np.ones(2),), dynamic_shapes=("n",), max_paths=2))
    assert "path 2 of 2" in "".join(root.itertext())
    assert {"n != 1", "n == 1"} <= {row[0] for row in rows(root)}


def test_operations_are_labelled_with_their_layer():
    torch = pytest.importorskip("torch")
    model = torch.nn.ModuleDict({"head": torch.nn.Linear(4, 2)})
    traced = sg.minimal_fx_tracer(lambda x: model.head(x), model, dynamic=True)(torch.ones(3, 4))
    assert any(row[0] == "head" and "float32[s0, 2]" in row for row in rows(page(traced)))


def upsampled(x):
    return np.stack([x[::2, ::3].repeat(2, 0).repeat(3, 1), x])


def test_the_map_shows_what_running_each_size_gives():
    where = ["h <= 7", "w <= 8", "h <= w"]
    result = sg.verify(upsampled, (np.ones((2, 3)),), dynamic_shapes=("h w",), where=where)
    drawn = {}
    for tip in tips(page(result)):
        first, last, w, word = re.fullmatch(r"h=(\d+)(?:\.\.(\d+))?, w=(\d+): (\w+)", tip).groups()
        drawn.update(((h, int(w)), word) for h in range(int(first), int(last or first) + 1))
    assert drawn == {
        (h, w): "fails" if h % 2 or w % 3 else "works" for h in range(1, 8) for w in range(h, 9)
    }


def test_the_map_of_one_name_is_drawn_around_the_counterexample():
    def fn(x):
        if len(x) > 512:
            raise ValueError(HOSTILE)

    root = page(sg.verify(fn, (np.ones((2, 2)),), dynamic_shapes=("n d",)))
    assert tips(root) == ["n=465..512: works", "n=513..560: fails"]
    assert any(row[-1] == f"ValueError: {HOSTILE}" for row in rows(root))


def test_a_condition_on_floats_is_drawn():
    result = sg.verify(lambda x: x[int(len(x) ** 0.5) + 3], (np.ones(9),), dynamic_shapes=("n",))
    assert tips(page(result))[:2] == ["n=1..5: fails", "n=6..96: works"]


def test_results_with_nothing_to_draw_or_left_undecided():
    assert not tips(page(sg.verify(np.sin, (np.ones(2),))))
    looping = sg.verify(lambda x: list(x), (np.ones(2),), dynamic_shapes=("n",), max_paths=3)
    assert tips(page(looping))[-1].endswith("undecided")


def test_a_watch_draws_each_step_and_marks_the_compilations():
    torch = pytest.importorskip("torch")
    watch = sg.watch([{HOSTILE: torch.ones((2, n))} for n in (5, 7, 1)])
    assert "0 steps" in "".join(page(watch).itertext())
    list(watch)
    shown = tips(page(watch))
    assert shown[3:] == ["step 1: 5", "step 2: 7", "step 3: 1"]
    assert shown[1] == f"step 2: axis 1 of batch[{HOSTILE!r}] changed from 5 to 7"


def test_a_long_run_draws_a_page_of_bounded_size():
    watch = sg.watch(len)
    for step in range(20_000):
        watch(np.empty(step + 2, bool))
    assert tips(page(watch))[-1] == "steps 19969 to 20000: 19970..20001"
    assert len(watch._repr_html_()) < 30_000 and "torch" not in watch._repr_html_()


def test_a_name_with_a_lone_surrogate_gives_a_page_that_can_be_written():
    def identity(x):
        return x

    identity.__name__ = "bad\udc80name"
    assert rb"bad\udc80name" in sg.watch(identity)._repr_html_().encode()
