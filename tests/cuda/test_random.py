import pytest
import torch
import torch.nn.functional as F
from support.torch_checks import assert_replays, assert_same, trace
from torch import nn
from torch.utils.checkpoint import checkpoint

import shapeguard as sg

DEVICE = torch.device("cuda", 0)


def ones(*sizes):
    return torch.ones(sizes, device=DEVICE)


def states():
    return torch.get_rng_state(), torch.cuda.get_rng_state()


def test_a_checkpoint_recomputes_dropout_with_the_same_mask():
    layer = nn.Linear(8, 32).cuda()

    def step(x):
        y = checkpoint(lambda x: F.dropout(layer(x), 0.5), x, use_reentrant=False)
        return torch.autograd.grad(y.sum(), layer.bias)[0]

    assert_replays(trace(step, ones(4, 8)), step, ones(5, 8))


def _forked(x):
    with torch.random.fork_rng([0]):
        return torch.randn_like(x)


def _rewound(x):
    state = torch.cuda.get_rng_state()
    first = torch.randn_like(x)
    torch.cuda.set_rng_state(state)
    return first


@pytest.mark.parametrize(
    "act",
    [
        lambda x: torch.manual_seed(5) and None,
        lambda x: torch.cuda.manual_seed(5),
        lambda x: torch.cuda.manual_seed_all(5),
        lambda x: torch.default_generator.manual_seed(5) and None,
        lambda x: torch.cuda.default_generators[0].manual_seed(5) and None,
        _forked,
        _rewound,
    ],
)
def test_each_generator_is_followed_by_itself_and_left_alone_by_tracing(act):
    def fn(x):
        return act(x), torch.randn_like(x), torch.randn(3)

    before = states()
    traced = trace(fn, ones(3))
    assert_same(states(), before)
    assert_replays(traced, fn, ones(4))


def test_verify_puts_the_devices_generator_back():
    before = states()
    result = sg.verify(lambda x: F.dropout(x).view(2, -1), (ones(4),), dynamic_shapes=("n",))
    assert result.status == "invalid"
    assert_same(states(), before)


def test_reading_the_devices_seed_is_refused():
    with pytest.raises(sg.UnsupportedError, match="initial_seed"):
        trace(lambda x: x + torch.cuda.initial_seed(), ones(3))


def test_a_recurrent_layer_that_flattens_its_parameters(monkeypatch):
    layer = nn.RNN(4, 3).cuda()

    def fn(x):
        layer.flatten_parameters()
        return layer(x)[0]

    with monkeypatch.context() as patch:  # as where there is cuDNN
        patch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: True)
        traced = trace(fn, ones(5, 2, 4))
    assert_replays(traced, fn, ones(6, 3, 4))
