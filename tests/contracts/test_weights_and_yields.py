import numpy as np
import pytest

import shapeguard as sg


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def dense(torch):
    class Dense(torch.nn.Module):
        def __init__(self, n, m):
            super().__init__()
            self.proj = torch.nn.Linear(n, m, bias=n > 3)

        @sg.shapes(self={"proj": {"weight": "m n", "bias": "m"}}, x="b n", returns="b m")
        def forward(self, x):
            return (self.proj.weight * x[:, None]).sum(2)

    return Dense


def test_axes_come_from_each_instance_s_weights(torch, dense):
    small, large = dense(3, 2), dense(5, 4)
    for _ in range(2):
        assert small(torch.ones(7, 3)).shape == (7, 2)
        assert large(torch.ones(7, 5)).shape == (7, 4)
        with pytest.raises(sg.GuardFailure, match=r"n = 3 \(from axis 1 of self.proj.weight\)"):
            small(torch.ones(7, 1))
    small.proj.weight = torch.nn.Parameter(torch.ones(2, 1))
    assert small(torch.ones(7, 1)).shape == (7, 2)


def test_verify_and_compilers_keep_the_weights_as_they_are(torch, dense):
    model, x = dense(5, 4), torch.ones(7, 5)
    assert repr(sg.verify(model, (x,))).splitlines()[0] == "Dense is valid for b >= 1"
    for compiled in (sg.compile(model), torch.compile(model, backend="eager", fullgraph=True)):
        assert torch.equal(compiled(x), model(x))


def test_a_weight_that_is_missing_is_named(torch):
    fn = sg.shapes(model={"wieght": "m n"})(lambda model: None)
    with pytest.raises(sg.GuardFailure, match="model: a Linear has no 'wieght'"):
        fn(torch.nn.Linear(2, 2))


@sg.shapes(rows="n d", returns="_ d")
def batches(rows, log):
    try:
        while len(rows):
            try:
                cut = yield rows[:2]
            except KeyError:
                cut = None
                log.append("thrown")
            rows = rows[2:, cut:]
        return "done"
    finally:
        log.append("closed")


def test_each_item_is_checked_against_its_own_call():
    pairs = zip(batches(np.ones((3, 3)), []), batches(np.ones((3, 5)), []), strict=True)
    assert [(a.shape, b.shape) for a, b in pairs] == [((2, 3), (2, 5)), ((1, 3), (1, 5))]
    items = batches(np.ones((6, 3)), log := [])
    next(items)
    with pytest.raises(sg.GuardFailure, match=r"axis 1 of result: expected d = 3 .*, actual 2"):
        items.send(1)
    assert log == ["closed"]
    with pytest.raises(sg.GuardFailure, match="rank mismatch"):
        batches(np.ones(3), [])


def test_the_generator_protocol_passes_through():
    items = batches(np.ones((4, 3)), log := [])
    next(items)
    assert items.throw(KeyError()).shape == (2, 3)
    with pytest.raises(StopIteration, match="done"):
        next(items)
    items = batches(np.ones((4, 3)), log)
    next(items)
    items.close()
    assert log == ["thrown", "closed", "closed"]


def test_an_endless_generator_is_not_proved():
    @sg.shapes(x="3", returns="3")
    def repeat(x):
        while True:
            yield x

    assert sg.verify(repeat, (np.ones(3),)).status == "unknown"


def test_a_contract_does_not_hide_which_library_a_function_uses(torch):
    eye = sg.shapes(n="n", returns="n n")(lambda n: torch.eye(n))
    assert sg.verify(eye, (3,)).status == "valid"
