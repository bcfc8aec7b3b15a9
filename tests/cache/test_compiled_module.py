import copy
import pickle

import pytest

pytest.importorskip("torch")

import torch
from support import torch_models as models
from support.torch_checks import assert_same

import shapeguard as sg


def network():
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)).eval()


def test_it_is_a_module_with_the_same_state():
    model, other, x = network(), network(), torch.randn(5, 3)
    compiled = sg.compile(model)
    assert isinstance(compiled, torch.nn.Sequential)
    assert list(compiled.state_dict()) == list(model.state_dict())
    compiled(x)
    compiled.load_state_dict(other.state_dict(), assign=True)
    assert_same(compiled(x), other(x))
    assert_same(model(x), other(x))
    assert len(compiled.traces) == 1


def test_it_can_be_part_of_another_module_that_is_traced():
    inner, x = network(), torch.randn(5, 3)
    outer = torch.nn.Sequential(sg.compile(inner))
    assert list(outer.state_dict()) == list(torch.nn.Sequential(inner).state_dict())
    whole = sg.compile(outer)
    assert_same(whole(x), inner(x))
    inner.load_state_dict(network().state_dict(), assign=True)
    assert_same(whole(x), inner(x))
    outer.train()
    assert_same(whole(x), copy.deepcopy(inner)(x))


def test_a_hook_runs_once():
    model, x = network(), torch.randn(5, 3)
    compiled, plain = sg.compile(model), model(x)
    compiled(x)
    compiled.register_forward_hook(lambda module, args, result: result + 1)
    assert_same(compiled(x), plain + 1)


@pytest.mark.parametrize("again", [sg.compile, lambda each: pickle.loads(pickle.dumps(each))])
def test_compiling_again_and_pickling_start_with_no_traces(again):
    compiled, x = sg.compile(network()), torch.randn(5, 3)
    expected, other = compiled(x), again(compiled)
    assert not other.traces
    assert_same(other(x), expected)
    assert len(other.traces) == 1


def test_a_slice_is_a_plain_module():
    assert type(sg.compile(network())[:1]) is torch.nn.Sequential


def test_generate_goes_through_the_cache():
    pytest.importorskip("transformers")
    model, prompt = models.gpt2(1), torch.tensor([[5, 6, 7]])
    compiled, options = sg.compile(model), {"max_new_tokens": 8, "min_new_tokens": 8}
    assert_same(compiled.generate(prompt, **options), model.generate(prompt, **options))
    assert 1 <= len(compiled.traces) <= 3


def test_trainer_trains_it_as_it_does_the_original(tmp_path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    eager = models.gpt2(1)
    compiled = sg.compile(copy.deepcopy(eager))
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(3, 90, (6, 5))]
    options = transformers.TrainingArguments(
        tmp_path, report_to=[], use_cpu=True, per_device_train_batch_size=2, num_train_epochs=1
    )
    for model in (eager, compiled):
        transformers.Trainer(model, options, train_dataset=rows).train()
    assert compiled.traces
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict())
