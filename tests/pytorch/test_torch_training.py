import copy
import threading

import pytest

pytest.importorskip("torch")

import torch
import torch.nn.functional as F
from support.escaping import in_another_thread
from support.torch_checks import (
    assert_replays,
    assert_replays_but_for_rounding,
    assert_right_at_sizes_0_and_1,
    assert_same,
    refusing,
    targets,
    trace,
)
from torch import nn
from torch.utils.checkpoint import checkpoint

import shapeguard as sg


def make_model():
    torch.manual_seed(1)
    return nn.Sequential(
        nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout(0.3), nn.Linear(6, 2)
    )


def state_of(model):
    return model.state_dict(), [p.grad for p in model.parameters()]


def assert_steps_alike(make_step, sizes=(7, 3, 9)):
    """Traced once, a step must change its model as eager changes a twin."""
    model, twin = make_model(), make_model()
    before = copy.deepcopy(state_of(model)), torch.get_rng_state()
    traced, eager = trace(make_step(model), torch.ones(5, 4)), make_step(twin)
    assert_same((state_of(model), torch.get_rng_state()), before)
    for size in sizes:
        x, results = torch.randn(size, 4), []
        for step in (traced, eager):
            torch.manual_seed(size)
            results.append(step(x))
        assert_same(*results)
        assert_same(state_of(model), state_of(twin))


def test_backward_accumulates_into_grad():
    def make_step(model):
        def step(x):
            loss = model(x).square().mean()
            loss.backward()
            return loss

        return step

    assert_steps_alike(make_step)


@pytest.mark.parametrize("clipped", [False, True])
def test_a_whole_optimiser_step(clipped):
    def make_step(model):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)

        def step(x):
            optimiser.zero_grad()
            model(x).square().mean().backward()
            if clipped:
                nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimiser.step()

        return step

    assert_steps_alike(make_step)


def test_an_update_written_by_hand():
    def make_step(model):
        def step(x):
            model(x).sum().backward()
            with torch.no_grad():
                for p in model.parameters():
                    p -= 0.1 * p.grad
                    p.grad = None
            model[0].bias.data.mul_(0.5)

        return step

    assert_steps_alike(make_step)


def _optimiser_step(model, optimiser):
    def step(x):
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()

    return step


def test_an_optimiser_with_state_and_a_changed_learning_rate():
    optimisers = []

    def make_step(model):
        optimisers.append(torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-3))
        step = _optimiser_step(model, optimisers[-1])
        step(torch.randn(5, 4))
        return step

    model, twin = make_model(), make_model()
    steps = []
    for each in (model, twin):
        torch.manual_seed(0)
        steps.append(make_step(each))
    traced = trace(steps[0], torch.ones(5, 4))
    for step in (traced, steps[1]):
        torch.manual_seed(0)
        step(torch.randn(7, 4))
        step(torch.randn(3, 4))
    assert_same(state_of(model), state_of(twin))
    optimisers[0].param_groups[0]["lr"] = 0.5
    with pytest.raises(sg.GuardFailure, match="lr"):
        traced(torch.ones(5, 4))


def test_an_optimiser_makes_its_state_in_the_first_replay():
    model, x = make_model(), torch.ones(5, 4)
    twin = copy.deepcopy(model)
    optimiser = torch.optim.Adam(model.parameters())
    traced = trace(_optimiser_step(model, optimiser), x)
    assert not optimiser.state
    eager = _optimiser_step(twin, torch.optim.Adam(twin.parameters()))
    for _ in range(3):
        torch.manual_seed(0), traced(x)
        torch.manual_seed(0), eager(x)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_gradients_do_not_share_memory():
    a, b = (nn.Parameter(torch.ones(3)) for _ in range(2))
    traced = trace(lambda x: ((a + b) * x).sum().backward(), torch.ones(3))
    for _ in range(2):
        traced(torch.ones(3))
    assert a.grad.tolist() == b.grad.tolist() == [2, 2, 2]


def test_backward_runs_a_parameters_hooks_and_reaches_past_an_argument():
    weight, source = nn.Parameter(torch.ones(3)), torch.ones(3, requires_grad=True)
    weight.register_hook(lambda grad: grad * 10)
    traced = trace(lambda x: (x * weight).sum().backward(), source * 2)
    traced(source * 2)
    assert weight.grad.tolist() == [20] * 3
    assert source.grad.tolist() == [2] * 3


def test_an_argument_with_a_history_may_be_written_to():
    def fn(x):
        return x.is_leaf, x.relu_() * 2

    leaf = _input(5)
    traced = trace(fn, _input(3) * 2)
    assert_same(*[torch.autograd.grad(f(leaf * 2)[1].sum(), leaf) for f in (traced, fn)])
    assert not traced.check(leaf)


def test_reading_an_earlier_grad_is_guarded():
    weight = nn.Parameter(torch.ones(3))
    traced = trace(lambda x: x if weight.grad is None else x + weight.grad, torch.ones(3))
    weight.grad = torch.ones(3)
    with pytest.raises(sg.GuardFailure, match="grad"):
        traced(torch.ones(3))


class Doubled(torch.autograd.Function):
    """Its derivative is deliberately not its forward's."""

    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x)
        return x.round() * scale

    @staticmethod
    def backward(ctx, grad):
        return grad * 2 * ctx.saved_tensors[0], None


def without_grad(x):
    with torch.no_grad():
        scale = x.abs().max() + x
    return x * scale


def written_through_views(x):
    out = torch.zeros(x.shape[0] + 1, x.shape[1])
    out[1:] = x * 2
    out[:, 0] *= 3
    return out.t().reshape(-1).relu_()


def viewed_again_after_a_write(x):
    base = x * 2
    rows = base.view(-1, 2)
    base.mul_(x)
    return rows.view(-1).sin()


def written_through_an_einsum(x):
    y = torch.einsum("sd,ed->es", x, x.cos()[1:])
    z = y.reshape(-1)[1:].relu_()
    return z.sin().sum() + F.dropout(y.cos(), 0.5)


def written_through_data(x):
    y = x.exp()
    y.data[1:].mul_(0.5)
    return y


DIFFERENTIABLE = [
    lambda x: (x * 2).tensor_split(2)[1].mul_(3),
    written_through_data,
    lambda x: (torch.fft.rfft2(x) * 1j).real,
    lambda x: F.ctc_loss(x[:, None].log_softmax(2), torch.tensor([[1, 2]]), (3,), (2,)),
    written_through_an_einsum,
    lambda x: F.instance_norm(x[None]).mul_(2).relu_().sin(),
    lambda x: torch.einsum("ab,...c,ad->...d", x, x[None, :, :1], x[:1]),
    lambda x: torch.einsum("ab->ba", x * 2).mul_(3),
    viewed_again_after_a_write,
    without_grad,
    written_through_views,
    lambda x: x * x.detach() + x.data,
    lambda x: Doubled.apply(x * 3, 2.0).sin(),
    lambda x: checkpoint(lambda y: F.dropout(y.sin(), 0.5) @ y.t(), x, use_reentrant=False),
    lambda x: torch.einsum("ij,kj->ik", x, x.cos()),
    lambda x: F.cross_entropy(x[None], x.argmax(0)[None]),
    lambda x: F.interpolate(x[None, None], scale_factor=1.5, mode="bilinear"),
    lambda x: torch.cat(x.chunk(2, 1)[::-1], 1).cumsum(0),
    lambda x: x[x > 0].exp(),
    lambda x: F.group_norm(x[None, :, None], 1).mT.sin(),
    lambda x: torch.tensordot(x, x, ([0], [0])) + F.max_pool1d(x, 3, 1, 1).sum(0),
    lambda x: x.take_along_dim(x.argsort(0)[:, :1], 0) * torch.autograd.Variable(x),
    lambda x: x.expand(2, -1, -1) @ x.t().contiguous(),
]


def _input(*shape):
    return torch.randn(*shape, requires_grad=True)


@pytest.mark.parametrize("fn", DIFFERENTIABLE)
def test_a_traced_forward_has_eagers_gradients(fn):
    traced, x, found = trace(fn, _input(3, 4)), _input(5, 6), []
    for function in (traced, fn):
        torch.manual_seed(0)
        found.append(torch.autograd.grad(function(x).square().sum(), x))
    assert_same(*found)


@pytest.mark.parametrize("fn", DIFFERENTIABLE)
def test_a_traced_backward_has_eagers_gradients(fn):
    def step(x):
        return torch.autograd.grad(fn(x).square().sum(), x)

    assert_replays(trace(step, _input(3, 4)), step, _input(5, 6))


def test_a_function_that_the_graph_cannot_call_refuses_to_be_differentiated():
    def fn(x):
        scale = x.detach().max()

        class Scaled(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x * scale)
            backward = staticmethod(lambda ctx, grad: grad)

        return Scaled.apply(x)

    x = _input(5)
    result = trace(fn, _input(3))(x)
    assert_same(result, fn(x))
    with pytest.raises(sg.UnsupportedError, match="Scaled"):
        result.sum().backward()


def test_a_gradient_penalty_differentiates_twice():
    model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))

    def step(x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), model[0].weight)

    assert_replays(trace(step, torch.randn(3, 4)), step, torch.randn(7, 4))


def test_grad_mode_turned_on_inside():
    def fn(x):
        with torch.enable_grad():
            y = torch.ones(x.shape, requires_grad=True)
            return torch.autograd.grad((x * y).sum(), y), y.sin()

    with torch.no_grad():
        assert_replays(trace(fn, torch.randn(3)), fn, torch.randn(5))


def test_a_hook_runs_in_a_traced_backward_and_is_refused_without_one():
    def hooked(x):
        y = x * 2
        y.register_hook(lambda grad: grad.clamp(-0.1, 0.1))
        return y.square().sum()

    def step(x):
        return torch.autograd.grad(hooked(x), x)

    assert_replays(trace(step, _input(3)), step, _input(5))
    with pytest.raises(sg.UnsupportedError, match="hook"):
        trace(hooked, _input(3))


def test_a_modules_backward_hook_is_never_skipped():
    layer = nn.Linear(4, 4)
    layer.register_full_backward_hook(lambda module, given, taken: (given[0] * 2,))

    def step(x):
        return torch.autograd.grad(layer(x).sum(), x)

    assert_replays(trace(step, _input(3, 4)), step, _input(5, 4))
    with pytest.raises(sg.UnsupportedError, match="BackwardHook"):
        trace(layer, _input(3, 4))(_input(5, 4)).sum().backward()


def test_a_scheduler_steps_with_each_call():
    optimiser = torch.optim.SGD(make_model().parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimiser, 1, gamma=0.5)
    optimiser.step()
    compiled = sg.compile(lambda x: scheduler.step())
    for rate in (0.05, 0.025, 0.0125):
        compiled(torch.ones(3))
        assert scheduler.get_last_lr() == [rate] == [optimiser.param_groups[0]["lr"]]


def test_a_backward_pass_through_a_base_transposed_in_place_is_refused():
    def step(x):
        base = x * 2
        view = base[1:]
        base.t_()
        return torch.autograd.grad(view.sum(), x)

    with pytest.raises(sg.UnsupportedError, match="in place"):
        trace(step, _input(3, 3))


def test_the_backward_is_made_of_operators():
    model = make_model()
    traced = trace(lambda x: model(x).sum().backward(), torch.ones(5, 4))
    wanted = {"aten.threshold_backward.default", "aten.native_batch_norm_backward.default"}
    assert wanted <= set(targets(traced))


def test_parameters_are_read_afresh():
    model, x = make_model().eval(), torch.randn(7, 4)
    traced = trace(model, torch.ones(5, 4))
    model.load_state_dict({key: value + 1 for key, value in model.state_dict().items()})
    assert_same(traced(x), model(x))
    model[0].weight = nn.Parameter(torch.randn(6, 4))
    assert_same(traced(x), model(x))


CHANGES = {
    "training": lambda model: model[3].eval(),
    "submodule": lambda model: model.__setitem__(2, nn.Tanh()),
    "appended": lambda model: model.append(nn.Tanh()),
    "dtype": lambda model: model.double(),
    "device": lambda model: model.to("meta"),
    "requires_grad": lambda model: model.requires_grad_(False),
    "size": lambda model: setattr(model[4], "bias", nn.Parameter(torch.ones(1))),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("reached", ["traced", "captured", "passed"])
def test_changes_to_a_module_are_guarded(change, reached):
    model, x = make_model(), torch.ones(5, 4)
    fn, args = {
        "traced": (model, (x,)),
        "captured": (lambda x: model(x), (x,)),
        "passed": (lambda x, model: model(x), (x, model)),
    }[reached]
    traced = trace(fn, *args)
    assert traced.check(*args)
    CHANGES[change](model)
    assert not traced.check(*args)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_modes_are_guarded_and_replayed(mode):
    model, x = make_model().eval(), torch.randn(7, 4)
    outside = trace(model, torch.ones(5, 4))
    with mode():
        inside = trace(model, torch.ones(5, 4))
        assert_same(inside(x), model(x))
        assert not outside.check(x)
    assert not inside.check(x)


@pytest.mark.parametrize("outer", [False, True])
def test_autocast_regions(outer):
    layer = nn.Linear(4, 4)

    def fn(x):
        with torch.autocast("cpu", enabled=not outer):
            y = torch.einsum("ij,kj->ik", layer(x), x)
        z = layer(x) @ x.t()
        return y, z, y.dtype, torch.autograd.grad((y + z).sum(), layer.bias)

    with torch.autocast("cpu", enabled=outer):
        assert_replays(trace(fn, torch.randn(3, 4)), fn, torch.randn(5, 4))


class RunningSum(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total = self.total + x.sum(0)
        self.last = x * 2
        return x - self.total


def test_reassigned_buffers_replay():
    model, twin = RunningSum(), RunningSum()
    traced = trace(model, torch.ones(5, 4))
    assert not model.total.any() and not hasattr(model, "last")
    for size in (2, 6):
        x = torch.randn(size, 4)
        assert_same((traced(x), model.total, model.last), (twin(x), twin.total, twin.last))


class Centred(nn.Module):
    def __init__(self):
        super().__init__()
        self.centre = self.last = None

    def forward(self, x):
        if self.centre is None:
            self.centre = x.mean()
        self.last = x - self.centre
        return self.last


def test_a_cache_filled_on_the_first_call_is_guarded():
    model, twin = Centred(), Centred()
    compiled = sg.compile(model)
    for x in torch.randn(4, 3):
        assert_same(compiled(x), twin(x))
    assert len(compiled.traces) == 2


def test_a_switch_to_evaluation_is_replayed():
    model = make_model()
    traced, x = trace(lambda x: model.eval()(x), torch.ones(5, 4)), torch.randn(7, 4)
    assert model[3].training
    result = traced(x)
    assert not model[3].training
    assert_same(result, model(x))


def test_a_failed_trace_leaves_the_module_and_torch_as_they_were():
    model, call = RunningSum(), nn.Module.__getattr__
    total = model.total
    with pytest.raises(RuntimeError, match="shapes"):
        trace(lambda x: model(x) @ x, torch.ones(5, 4))
    assert model.total is total and nn.Module.__getattr__ is call
    assert "len" not in globals() and not torch.compiler.is_compiling()


def test_other_threads_do_not_notice_a_trace():
    model, x, seen = make_model().eval(), torch.randn(7, 4), []

    def fn(y):
        in_another_thread(lambda: seen.extend((model(x), torch.compiler.is_compiling())))
        return model(y)

    trace(fn, torch.ones(5, 4))
    assert_same(seen, [model(x), False])


def test_eight_threads_trace_at_once():
    model, results = make_model().eval(), {}

    def work(size):
        results[size] = trace(model, torch.ones(size, 4))

    threads = [threading.Thread(target=work, args=(size,)) for size in range(7, 15)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 8
    for traced in results.values():
        assert_replays(traced, model, torch.randn(3, 4))


def test_seeding_the_default_generator_directly_is_replayed():
    def fn(x):
        state = torch.default_generator.get_state()
        torch.default_generator.manual_seed(12345)
        noise = torch.rand(3)
        torch.default_generator.set_state(state)
        return x + noise + torch.rand(3)

    before = torch.get_rng_state()
    traced = trace(fn, torch.ones(3))
    assert torch.equal(torch.get_rng_state(), before)
    assert_replays(traced, fn, torch.zeros(3))


def test_a_view_made_without_grad_requires_it_as_its_base_does():
    weight = nn.Parameter(torch.randn(4, 3))

    def fn(x):
        with torch.no_grad():
            views = weight.t(), weight[1:], weight.reshape(12), weight.detach(), weight.split(2)
            scaled = weight.t() * 2
        return views, scaled, x @ views[0]

    assert_replays(trace(fn, torch.ones(5, 3)), fn, torch.randn(7, 3))


@pytest.mark.parametrize("of_result", [False, True])
def test_a_write_through_data_reaches_the_backward_pass(of_result):
    def fn(x):
        x = x.clone().requires_grad_()
        y = x.exp()
        loss = (y * x.sin()).sum()
        (y if of_result else x).data.mul_(2)
        return torch.autograd.grad(loss, x)

    assert_replays(trace(fn, torch.randn(5)), fn, torch.randn(7))


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: x.prod(),
        lambda x: x.prod(0),
        lambda x: x.cumprod(0),
        lambda x: x.repeat(2, len(x), 3),
        lambda x: x.masked_select(x > 0),
        lambda x: torch.block_diag(x, x.t()),
        lambda x: F.avg_pool2d(x[None], x.shape),
        lambda x: F.max_pool1d(x, x.shape[1]),
        lambda x: F.cosine_similarity(x[:, None], x[None], -1),
        lambda x: torch.kron(x, x[0]),
        lambda x: torch.linalg.multi_dot([x[0], x.t(), x]),
        refusing((1, 4), lambda x: torch.corrcoef(x)),
        lambda x: F.batch_norm(x, None, None, x[0].exp(), training=True),
        refusing((1, 4), lambda x: torch.cov(x, aweights=x[0].detach().abs())),
        lambda x: torch.linalg.lstsq(x, x[:, 0].cos()).solution,
        lambda x: x.trace() + x.diagonal(len(x) // 2 - 2).sum(),
        refusing((1, 4), lambda x: F.adaptive_avg_pool1d(x, len(x))),
        lambda x: F.interpolate(x[None, None], scale_factor=7 / len(x), mode="bicubic"),
        lambda x: torch.istft(torch.stft(x, 4, return_complex=True), 4, length=x.shape[1]),
    ],
)
def test_two_derivatives_keep_the_sizes_dynamic(forward):
    def fn(x):
        x = x.clone().requires_grad_()
        (first,) = torch.autograd.grad(forward(x).sin().sum(), x, create_graph=True)
        return first, torch.autograd.grad(first.square().sum(), x)

    assert_replays_but_for_rounding(
        trace(fn, torch.randn(5, 4).double()), fn, torch.randn(3, 6).double()
    )
    assert_right_at_sizes_0_and_1(fn, torch.randn(5, 4).double(), forward)


def test_a_recurrent_layers_backward_sees_the_same_dropout():
    model = nn.GRU(4, 6, 2, dropout=0.5)

    def fn(x):
        return torch.autograd.grad(model(x)[0].sum(), list(model.parameters()))

    assert_replays(trace(fn, torch.randn(5, 3, 4)), fn, torch.randn(7, 2, 4))


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w: x @ w.t(),
        lambda x, w: x[None] @ w.t(),
        lambda x, w: w @ x.t(),
        lambda x, w: w @ x[None].mT,
    ],
)
def test_the_gradient_of_a_matrix_product_is_laid_out_as_eagers(product):
    weight = nn.Parameter(torch.randn(3, 4))

    def fn(x):
        x = x.clone().requires_grad_()
        grads = torch.autograd.grad(product(x, weight).sin().sum(), (x, weight))
        return [(grad + torch.randn_like(grad)).view(-1) for grad in grads]

    assert_replays(trace(fn, torch.randn(5, 4)), fn, torch.randn(7, 4))


@pytest.mark.parametrize("options", [{}, {"foreach": True}])
def test_adam_takes_eagers_steps_to_the_last_bit(options):
    def make():
        model = make_model()
        optimiser = torch.optim.Adam(model.parameters(), **options)

        def step(x):
            optimiser.zero_grad()
            model.eval()(x).square().mean().backward()
            optimiser.step()

        step(torch.ones(2, 4))
        return model, step

    (model, step), (twin, eager) = make(), make()
    traced = trace(step, torch.ones(5, 4))
    for x in torch.randn(3, 7, 4):
        traced(x), eager(x)
    assert_same(state_of(model), state_of(twin), rtol=0, atol=0)


@pytest.mark.parametrize(
    "equation", ["ij,kj->ik", "bqhd,bkhd->bhqk", "dcab,cbed->ea", "ab,cb->bca"]
)
def test_the_gradient_of_an_einsum_is_laid_out_as_eagers(equation):
    def fn(a, b):
        a, b = a.clone().requires_grad_(), b.clone().requires_grad_()
        grads = torch.autograd.grad(torch.einsum(equation, a, b).sin().sum(), (a, b))
        return [torch.rand_like(grad) for grad in grads]

    terms = equation.partition("->")[0].split(",")
    operands = [torch.randn([2 + ord(letter) % 4 for letter in term]) for term in terms]
    assert_replays(trace(fn, *operands), fn, *operands)
