import copy

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")
pytest.importorskip("einops")

import torch
from support import torch_models as models
from support.torch_checks import (
    assert_replays,
    assert_replays_but_for_rounding,
    assert_same,
    targets,
    trace,
    trace_marked,
)

import shapeguard as sg


def mark_unbacked(x, axes):
    """A model compares its mask's length with that of its tokens, so those share a symbol."""
    for axis in axes:
        sg.mark_unbacked(x, axis, shape_id=(axis, x.shape[axis]))


CASES = models.TRANSFORMERS | models.OTHERS
MARKS_THAT_SERVE_SIZE_ONE = {
    "unbacked": mark_unbacked,
    "oblivious": sg.mark_oblivious,
    "min=1": lambda x, axes: sg.mark_dynamic(x, axes, min=1),
}


@pytest.mark.parametrize("name", CASES)
def test_a_model_traced_once_replays_at_other_shapes(name):
    case = CASES[name]
    model = case.build()
    traced = trace(model, **case.inputs(6, 5))
    assert_replays(traced, model, **case.inputs(2, 7))
    assert_replays(traced, model, **case.inputs(5, 10))


@pytest.mark.parametrize("mark", MARKS_THAT_SERVE_SIZE_ONE)
@pytest.mark.parametrize("name", models.TRANSFORMERS)
def test_one_trace_of_a_transformer_serves_batch_one_and_sequence_one(name, mark):
    case = CASES[name]
    model = case.build()
    traced = trace_marked(model, MARKS_THAT_SERVE_SIZE_ONE[mark], case.inputs(3, 5), case.axes)
    for sizes in [(1, 1), (1, 6), (4, 1), (2, 7)]:
        assert_replays(traced, model, **case.inputs(*sizes))


@pytest.mark.parametrize("name", ["gpt2", "bert", "llama"])
def test_an_example_of_size_one_serves_larger_ones(name):
    model = CASES[name].build()
    traced = trace_marked(model, sg.mark_oblivious, models.tokens(1, 1), (0, 1))
    assert_replays(traced, model, **models.tokens(3, 6))


def _gradients_of(model):
    parameters = list(model.parameters())

    def step(**inputs):
        output = model(**inputs)
        scores = output if isinstance(output, torch.Tensor) else output[0]
        loss = scores.square().mean()
        return loss, torch.autograd.grad(loss, parameters, allow_unused=True)

    return step


@pytest.mark.parametrize("name", [name for name in CASES if name != "rotary"])
def test_a_training_step_gives_eagers_gradients(name):
    case = CASES[name]
    step = _gradients_of(case.build().train())
    traced = trace_marked(step, sg.maybe_mark_dynamic, case.inputs(3, 5), case.axes)
    assert any("backward" in target for target in targets(traced))
    assert_replays(traced, step, **case.inputs(2, 7))


@pytest.mark.parametrize("mark", MARKS_THAT_SERVE_SIZE_ONE)
@pytest.mark.parametrize("name", models.TRANSFORMERS)
def test_one_training_trace_serves_batch_one_and_sequence_one(name, mark):
    case = CASES[name]
    step = _gradients_of(case.build(1))
    traced = trace_marked(step, MARKS_THAT_SERVE_SIZE_ONE[mark], case.inputs(3, 5), case.axes)
    for sizes in [(1, 1), (4, 6)]:
        assert_replays(traced, step, **case.inputs(*sizes))


@pytest.mark.parametrize("build", [models.gpt2, models.llama])
def test_a_decode_step_takes_and_extends_the_cache(build):
    model = build()

    @torch.no_grad()
    def decode(token, cache):
        return model(input_ids=token, past_key_values=cache, use_cache=True)

    def prompt(batch, length):
        with torch.no_grad():
            cache = model(input_ids=models.tokens(batch, length)["input_ids"]).past_key_values
        return models.tokens(batch, 1)["input_ids"], cache

    traced = trace(decode, *prompt(3, 5))
    token, cache = prompt(6, 9)
    expected_cache = copy.deepcopy(cache)
    for _ in range(3):
        output, expected = traced(token, cache), decode(token, expected_cache)
        assert output.past_key_values is cache
        assert_same(output, expected)
        token = output.logits.argmax(-1)
    assert cache.get_seq_length() == 12


def test_a_language_models_own_loss():
    model = models.gpt2()
    inputs = models.tokens(3, 5)
    traced = trace(model, **inputs, labels=inputs["input_ids"])
    inputs = models.tokens(2, 9)
    assert_replays(traced, model, **inputs, labels=inputs["input_ids"])


@pytest.mark.parametrize("layer", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
def test_a_recurrent_layer_keeps_its_sequence_dynamic(layer):
    model = layer(4, 6, 2, batch_first=True, bidirectional=True)
    for fn in (model, _gradients_of(model)):
        traced = trace(fn, input=torch.randn(3, 5, 4))
        assert_replays(traced, fn, input=torch.randn(2, 9, 4))


@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.parametrize("layer", [torch.nn.LSTM, torch.nn.GRU])
def test_a_recurrent_layer_takes_packed_sequences(layer, is_sorted):
    model, rnn = layer(4, 6, 2, dropout=0.3, bidirectional=True), torch.nn.utils.rnn

    def fn(x, lengths):
        output, state = model(rnn.pack_padded_sequence(x, lengths, True, is_sorted))
        padded, lengths = rnn.pad_packed_sequence(output, batch_first=True)
        return padded, lengths, state, torch.autograd.grad(padded.sum(), list(model.parameters()))

    traced = trace(fn, torch.randn(3, 5, 4), torch.tensor([5, 3, 1]))
    lengths = [7, 7, 4, 2, 2, 1] if is_sorted else [2, 7, 1, 4, 7, 2]
    assert_replays(traced, fn, torch.randn(6, 9, 4), torch.tensor(lengths))


@pytest.mark.parametrize("layer", [torch.nn.LSTMCell, torch.nn.GRUCell])
def test_a_recurrent_cell(layer):
    step = _gradients_of(layer(4, 6))
    assert_replays(trace(step, input=torch.randn(3, 4)), step, input=torch.randn(7, 4))


def test_torchs_own_transformer():
    model = torch.nn.Transformer(16, 2, 1, 1, 24, batch_first=True)

    def inputs(batch, length):
        return {"src": torch.randn(batch, length, 16), "tgt": torch.randn(batch, length + 2, 16)}

    for fn in (model, _gradients_of(model)):
        assert_replays(trace(fn, **inputs(3, 5)), fn, **inputs(4, 9))


def test_torchs_encoder_with_padding_as_its_fast_path_gives_it():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2).eval()

    def inputs(batch, length):
        padding = models.tokens(batch, length)["attention_mask"] == 0
        return {"src": torch.randn(batch, length, 16), "src_key_padding_mask": padding}

    with torch.no_grad():
        traced, other = trace(model, **inputs(3, 5)), inputs(4, 9)
        assert_replays_but_for_rounding(traced, model, **other)
        assert_replays_but_for_rounding(
            traced, model, **{key: x.flip(1) for key, x in other.items()}
        )


def test_torchs_encoder_with_a_causal_mask():
    model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(16, 2, 24), 1, None, False)

    def fn(x):
        return model(x, torch.nn.Transformer.generate_square_subsequent_mask(len(x)))

    assert_replays(trace(fn, torch.randn(5, 3, 16)), fn, torch.randn(9, 4, 16))


@pytest.mark.parametrize("name", ["resnet", "vit", "rotary"])
def test_a_declared_range_is_served_from_an_example_of_size_one(name):
    case = CASES[name]
    model = case.build()
    traced = trace_marked(model, MARKS_THAT_SERVE_SIZE_ONE["min=1"], case.inputs(1, 5), [0])
    assert_replays(traced, model, **case.inputs(4, 5))
