import pytest
import torch
import torch.nn.functional as F
from support.torch_checks import assert_replays, assert_same, targets, trace
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import shapeguard as sg


def randn(*sizes, **options):
    return torch.randn(sizes, device="cuda", **options)


def test_a_half_precision_loss_is_summed_as_cudas_autocast_does():
    layer = nn.Linear(8, 1000).cuda().requires_grad_(False)
    x, y = randn(16384, 8), torch.zeros(16384, dtype=torch.int64, device="cuda")

    def loss(x, y):
        with torch.autocast("cuda", torch.float16):
            return F.cross_entropy(layer(x), y, reduction="sum")

    assert_replays(trace(loss, x, y), loss, x, y)
    assert loss(x, y) > torch.finfo(torch.float16).max


@pytest.mark.parametrize("begins_inside", [False, True])
@pytest.mark.parametrize("autocast", ["cuda", "cpu"])
@pytest.mark.parametrize(
    "fn",
    [
        lambda x: (x @ x.T).softmax(-1),
        lambda x: (x @ x.T).sum(0),
        lambda x: F.layer_norm(x.bfloat16(), (4,)),
        lambda x: F.normalize(x @ x.T),
        lambda x: torch.cat([x.bfloat16(), x]).trace(),
        lambda x: torch.tensordot(x, x, 2),
        lambda x: F.cross_entropy(x.bfloat16(), x.argmax(1)),
        lambda x: (x @ x.T, x.cpu() @ x.cpu().T),
    ],
)
def test_autocast_follows_the_operands_device(fn, autocast, begins_inside):
    def run(x):
        with torch.autocast(autocast, torch.bfloat16):
            results = fn(x)
        return results, [each.dtype for each in (results if type(results) is tuple else [results])]

    with torch.autocast(autocast, torch.bfloat16, enabled=begins_inside):
        assert_replays(trace(run, randn(3, 4)), run, randn(5, 4))


def test_an_operator_with_autocast_inside_it_is_refused():
    with torch.autocast("cuda"), pytest.raises(sg.UnsupportedError, match="float32"):
        trace(lambda x: x.half().mvlgamma(1), randn(3))


def test_a_draw_has_the_dtype_of_its_mean():
    def fn(x):
        return str(torch.normal(x.bfloat16(), x.abs()).dtype)

    assert trace(fn, randn(3))(randn(4)) == fn(randn(4))


def test_a_dtype_that_only_the_device_takes():
    layer = nn.Linear(8, 8).cuda()

    def attend(x):
        with torch.autocast("cuda"):
            return layer(x).softmax(-1)

    assert sg.verify(attend, (randn(4, 8),), dynamic_shapes=("n 8",)).status == "valid"
    assert_replays(trace(attend, randn(4, 8)), attend, randn(3, 8))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: torch.zeros(3, device="cuda"),
        lambda x: torch.arange(len(x), device=torch.device("cuda")),
        lambda x: torch.tensor([1.0], device="cuda"),
        lambda x: torch.tensor([len(x)], device="cuda"),
        lambda x: x.cpu().cuda(),
        lambda x: x.cpu().to("cuda"),
        lambda x: x.to("cuda", memory_format=torch.contiguous_format),
        lambda x: torch.ones_like(x.cpu(), device="cuda"),
        lambda x: x.new_ones(2, device="cpu:0"),
    ],
)
def test_a_device_has_the_index_that_eager_gives_it(make):
    def fn(x):
        return make(x), str(make(x).device), make(x).get_device()

    assert_replays(trace(fn, randn(4)), fn, randn(5))


def test_the_current_device_is_guarded_only_where_it_is_used(monkeypatch):
    x = randn(4)
    named, own = trace(lambda x: torch.ones(2, device="cuda"), x), trace(torch.ones_like, x)
    assert named.check(x)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 1)
    assert own.check(x) and not named.check(x)


LEFT_ON_THE_CPU = [
    lambda x: x + torch.ones(4),
    lambda x: x.clone().add_(torch.ones(4)),
    lambda x: torch.ones(()).add_(x.sum()),
    lambda x: torch.ones(4) * x.sum(),
    lambda x: x @ torch.ones(4, 2),
    lambda x: F.linear(x, torch.ones(2, 4)),
    lambda x: F.layer_norm(x, (4,), torch.ones(4)),
    lambda x: F.embedding(torch.zeros(2, dtype=torch.int64), x),
    lambda x: x.masked_fill(torch.ones(4, dtype=torch.bool), 0),
    lambda x: torch.neg(x, out=torch.empty(x.shape)),
]


@pytest.mark.parametrize("fn", LEFT_ON_THE_CPU)
def test_a_tensor_left_on_the_cpu_fails_as_in_eager(fn):
    x = randn(3, 4)
    for run in (fn, lambda x: trace(fn, x)):
        with pytest.raises(RuntimeError, match="device"):
            run(x)
    assert sg.verify(fn, (x,), dynamic_shapes=("n 4",)).status == "invalid"


def _packed(x):
    packed = nn.utils.rnn.pack_padded_sequence(x[:, None], torch.tensor([2]))
    return packed.data, packed.batch_sizes


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * torch.tensor(2.0),
        lambda x: torch.where(x > 0, x, torch.tensor(0.0)),
        lambda x: x[torch.tensor([0, 1])],
        lambda x: x.clone().index_put_((torch.tensor([1]),), torch.tensor(5.0)),
        lambda x: x.clone().copy_(torch.ones(4)),
        lambda x: torch.ones(4).type_as(x) + torch.ones(4).to(x),
        lambda x: torch.ones(4).expand_as(x),
        _packed,
    ],
)
def test_what_may_stay_on_the_cpu(fn):
    assert_replays(trace(fn, randn(3, 4)), fn, randn(5, 4))


def _attention_step(**options):
    def step(query, key, mask):
        query, key = query.detach().requires_grad_(), key.detach().requires_grad_()
        result = F.scaled_dot_product_attention(query, key, key * 2, mask, **options)
        return torch.autograd.grad(result.square().sum(), (query, key))

    return step


@pytest.mark.parametrize("options", [{}, {"is_causal": True, "scale": 0.3}, {"dropout_p": 0.5}])
@pytest.mark.parametrize("masked", [False, True])
def test_a_traced_backward_pass_holds_no_matrix_of_scores(options, masked):
    def inputs(length):
        mask = randn(length)[None] if masked and "is_causal" not in options else None
        return randn(2, 3, length, 8), randn(2, 3, length, 8), mask

    step = _attention_step(**options)
    traced = trace(step, *inputs(5))
    length = str(traced.output_shapes[0][2])
    shapes = [getattr(node.meta.get("val"), "shape", ()) for node in traced.graph.nodes]
    assert max(list(map(str, shape)).count(length) for shape in shapes) == 1
    assert_replays(traced, step, *inputs(7))


def test_an_attention_bias_gets_its_gradient():
    def step(x, bias):
        return torch.autograd.grad(
            F.scaled_dot_product_attention(x, x, x, bias).square().sum(), bias
        )

    traced = trace(step, randn(2, 3, 5, 8), randn(5, 5, requires_grad=True))
    given = randn(2, 3, 6, 8), randn(6, 6, requires_grad=True)
    assert_same(traced(*given), step(*given))


def test_attention_is_differentiated_by_the_kernel_that_the_function_chose():
    def step(x):
        x = x.detach().requires_grad_()
        with sdpa_kernel(SDPBackend.MATH):
            result = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
        return torch.autograd.grad(result.sum(), x)

    traced = trace(step, randn(2, 3, 5, 8))
    calls = [each for each in targets(traced) if "scaled_dot_product" in each]
    assert len(calls) == 2 and all("Settings" in each for each in calls), calls
    assert_replays(traced, step, randn(2, 3, 6, 8))
