"""Modules that keep state in their attributes."""

import pytest

import shapeguard as sg

torch = pytest.importorskip("torch")
nn = torch.nn


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.length, self.table = 0, None

    def forward(self, x):
        if x.shape[0] != self.length:
            self.length = x.shape[0]
            self.table = torch.arange(self.length).cos()
        return x * self.table[:, None]


class InitialisedFromData(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift, self.ready = nn.Parameter(torch.zeros(4)), False

    def forward(self, x):
        if not self.ready:
            self.shift.data.copy_(x.mean(0))
            self.ready = True
        return x - self.shift


class Cursor(nn.Module):
    position = 0

    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(32, 4))

    def forward(self, x):
        self.rows[self.position : self.position + len(x)] = x
        self.position += len(x)
        return self.rows.sum(0)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = torch.zeros(4), torch.ones(4)
        self.layers = [torch.zeros(4), None]

    def forward(self, x):
        self.hidden = self.hidden[1] + x.sum(0), self.hidden[0]
        self.layers[0] = self.layers[0] + self.hidden[0]
        return self.layers[0] * 2


class Store:
    def __init__(self):
        self.seen = {"means": []}


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.store = Store()

    def forward(self, x):
        self.store.seen["means"].append(x.mean(0))
        return x - torch.stack(self.store.seen["means"]).mean(0)


class WritesFirst(nn.Module):
    def forward(self, x):
        self.height = x.shape[0]
        self.pool = nn.AvgPool1d(2)
        return self.pool(x) / self.height


MODELS = [Rotary, InitialisedFromData, Cursor, Recurrent, History, WritesFirst]
BATCHES = [torch.arange(4.0 * rows).view(rows, 4) + i for i, rows in enumerate((3, 3, 5, 2))]


def assert_runs_like(program, twin):
    for x in BATCHES:
        torch.testing.assert_close(program(x), twin(x))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("kind", MODELS)
def test_tracing_leaves_the_module_as_it_was(kind, dynamic):
    model = kind()
    sg.minimal_fx_tracer(model, dynamic=dynamic)(torch.ones(3, 4))
    assert_runs_like(model, kind())


@pytest.mark.parametrize("kind", MODELS)
def test_a_compiled_module_follows_its_state(kind):
    assert_runs_like(sg.compile(kind()), kind())


@pytest.mark.parametrize("kind", [Recurrent, WritesFirst])
def test_one_graph_serves_where_only_tensors_change(kind, tmp_path):
    program = sg.export(kind(), (torch.ones(3, 4),), dynamic_shapes=("n 4",))
    program.save(tmp_path / "model.sg")
    assert_runs_like(program, kind())
    assert_runs_like(sg.load(tmp_path / "model.sg"), kind())


def test_a_replay_goes_on_from_the_state_that_the_first_one_set():
    model = InitialisedFromData()
    traced = sg.minimal_fx_tracer(lambda x: model(x), dynamic=True)(BATCHES[0])
    assert_runs_like(traced, InitialisedFromData())


def test_a_count_of_calls_counts_the_replays():
    class Counted(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x + 1

    model = Counted()
    traced = sg.minimal_fx_tracer(model)(BATCHES[0])
    traced(BATCHES[0]), traced(BATCHES[1])
    assert model.calls == 2


def test_a_layer_made_on_the_first_call_is_refused():
    class Late(nn.Module):
        def forward(self, x):
            if not hasattr(self, "layer"):
                self.layer = nn.Linear(4, 2)
            return self.layer(x)

    model = Late()
    with pytest.raises(sg.UnsupportedError, match="call it once"):
        sg.minimal_fx_tracer(model)(BATCHES[0])
    assert not hasattr(model, "layer")


def test_confirming_a_counterexample_leaves_a_cache_empty():
    model = History()
    result = sg.verify(lambda x: model(x).view(-1, 8), (torch.ones(2, 4),), dynamic_shapes=("n 4",))
    assert result.counterexample == {"n": 1}
    assert model.store.seen == {"means": []}


def test_a_stored_shape_is_that_of_each_call():
    class Remembers(nn.Module):
        def forward(self, x):
            self.shape = x.shape
            return x + 1

    model = Remembers()
    sg.minimal_fx_tracer(model, dynamic=True)(BATCHES[0])(BATCHES[2])
    assert type(model.shape) is torch.Size and model.shape == (5, 4)


def test_export_does_not_leave_a_hook_without_its_flag():
    class HooksItself(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.hooked = nn.Identity(), False

        def forward(self, x):
            if not self.hooked:
                self.inner.register_forward_hook(lambda module, args, result: result * 2)
                self.hooked = True
            return self.inner(x)

    model = HooksItself()
    assert_runs_like(sg.export(model, (BATCHES[0],), dynamic_shapes=("n 4",)), HooksItself())
    assert_runs_like(model, HooksItself())


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model[1], "negative_slope", 0.5),
        lambda model: model[0].register_forward_hook(lambda module, args, result: result * 2),
        lambda model: model[1].register_forward_pre_hook(lambda module, args: -args[0]),
        lambda model: model.register_forward_pre_hook(lambda module, args: -args[0]),
        lambda model: setattr(model[1], "forward", torch.tanh),
        lambda model: setattr(model[1], "__class__", nn.Tanh),
    ],
)
def test_a_changed_setting_or_a_new_hook_is_traced_again(change):
    model, x = nn.Sequential(nn.Linear(4, 9), nn.LeakyReLU()), torch.randn(3, 4)
    compiled = sg.compile(model)
    compiled(x)
    change(model)
    assert torch.equal(compiled(x), model(x))
    assert len(compiled.traces) == 2


@pytest.mark.parametrize(("name", "value"), [("activate", torch.cos), ("axes", (1,))])
def test_a_replaced_function_or_tuple_is_traced_again(name, value):
    class Pools(nn.Module):
        def forward(self, x):
            return self.activate(x).sum(self.axes)

    model, x = Pools(), torch.randn(3, 3)
    model.activate, model.axes = nn.functional.relu, (0,)
    compiled = sg.compile(model)
    compiled(x)
    setattr(model, name, value)
    assert torch.equal(compiled(x), model(x))


@pytest.mark.parametrize(
    "add_hook",
    [
        lambda layer: layer.register_full_backward_hook(lambda *_: None),
        lambda layer: layer.register_full_backward_pre_hook(lambda *_: None),
        lambda layer: layer.weight.register_hook(lambda gradient: gradient * 2),
        lambda layer: (sg.watch(layer), layer.register_forward_pre_hook(lambda *_: None)),
    ],
)
def test_a_hook_that_the_trace_did_not_run_fails_a_guard(add_hook):
    layer, x = nn.Linear(4, 9), torch.randn(3, 4)
    traced = sg.minimal_fx_tracer(lambda x: torch.autograd.grad(layer(x).sum(), layer.weight))(x)
    assert traced.check(x)
    add_hook(layer)
    with pytest.raises(sg.GuardFailure, match="hooks"):
        traced(x)


def test_a_watch_may_come_and_go_around_an_export():
    model, x = nn.Sequential(nn.Linear(4, 9)), torch.randn(3, 4)
    watches = [sg.watch(model), sg.watch(model[0])]
    program = sg.export(model, (x,), dynamic_shapes=("n 4",))
    for each in watches:
        each.remove()
    sg.watch(model)
    assert torch.equal(program(x), model(x))


def test_a_lazy_module_is_told_to_run_once():
    with pytest.raises(sg.UnsupportedError, match="call the module once"):
        sg.minimal_fx_tracer(nn.LazyLinear(3))(torch.ones(2, 4))
