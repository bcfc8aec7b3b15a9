"""Ordinary torch programs with state that is more than their tensors' values."""

import math

import numpy as np
import pytest

import shapeguard as sg

torch = pytest.importorskip("torch")


def test_a_hook_may_come_and_go_within_a_call():
    model, x = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU()), torch.ones(2)

    def features(x):
        found = []
        handle = model[0].register_forward_hook(lambda module, args, out: found.append(out))
        model(x)
        handle.remove()
        return found

    compiled = sg.compile(features)
    for _ in range(2):
        torch.testing.assert_close(compiled(x), features(x))
    assert not model[0]._forward_hooks


def test_a_cast_that_changes_nothing_gives_the_parameter_itself():
    weight = torch.nn.Parameter(torch.ones(2))
    assert sg.compile(lambda x: weight.float() is weight)(torch.ones(2)) is True


def test_attributes_set_on_tensors_are_replayed():
    def fn(x):
        y = x * 2
        x.seen, y.origin = True, x
        return y

    compiled = sg.compile(fn)
    for x in (torch.ones(2), torch.ones(2)):
        y = compiled(x)
        assert vars(x) == {"seen": True}
        assert y.origin is x


@pytest.mark.parametrize("name", ["scale", "_scale"])
def test_an_arguments_attribute_may_appear(name, tmp_path):
    def fn(x):
        return x * getattr(x, name, 1)

    compiled, plain, tagged = sg.compile(fn), torch.ones(1), torch.ones(1)
    setattr(tagged, name, 3)
    assert [compiled(x).item() for x in (plain, tagged, plain)] == [1, 3, 1]
    sg.export(fn, (plain,)).save(tmp_path / "program.sg")
    assert sg.load(tmp_path / "program.sg")(plain).item() == 1


def test_a_parameter_made_on_the_first_call_is_a_parameter():
    class Scale(torch.nn.Module):
        def forward(self, x):
            if not hasattr(self, "weight"):
                self.weight = torch.nn.Parameter(torch.ones(x.shape[-1]))
            return x * self.weight

    model = Scale()
    compiled = sg.compile(model)
    for _ in range(2):
        compiled(torch.ones(2)).sum().backward()
    assert type(model.weight) is torch.nn.Parameter
    assert model.weight.grad.tolist() == [2, 2]


def test_a_generator_from_outside_is_drawn_from_on_each_call():
    ours, theirs = (torch.Generator().manual_seed(1) for _ in range(2))
    compiled = sg.compile(lambda x: x + torch.rand(2, generator=ours))
    for _ in range(3):
        assert torch.equal(compiled(torch.zeros(2)), torch.rand(2, generator=theirs))


def test_seeding_a_generator_from_outside_is_refused():
    generator = torch.Generator().manual_seed(1)
    with pytest.raises(sg.UnsupportedError, match=r"manual_seed\(\) of a torch.Generator"):
        sg.compile(lambda x: generator.manual_seed(2) and x)(torch.ones(2))
    assert generator.initial_seed() == 1


def test_a_data_loader_reads_its_dataset_afresh():
    scales = [1.0]

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return torch.ones(1) * scales[0]

    loader = torch.utils.data.DataLoader(Data(), batch_size=2)
    compiled = sg.compile(lambda x: x + sum(batch.sum() for batch in loader))
    for scales[0] in (1.0, 3.0):
        assert compiled(torch.zeros(())).item() == 2 * scales[0]


@pytest.mark.parametrize(
    "use",
    [
        lambda x, table: x * 2 if np.allclose(table, 1) else x,
        lambda x, table: x * 2 if float(table[0]) > 1 else x,
        lambda x, table: x * max(table[0].item(), 2),
        lambda x, table: torch.stack([x] * math.ceil(table.sum())),
        lambda x, table: x * torch.tensor([table[0], 2.0]),
        lambda x, table: x * torch.tensor([table[0].astype(int), np.float32(table[1])]),
    ],
)
def test_numbers_from_a_captured_numpy_array_are_as_in_eager(use):
    table, x = np.ones(2), torch.ones(2)
    compiled = sg.compile(lambda x: use(x, table))
    for _ in range(2):
        torch.testing.assert_close(compiled(x), use(x, table))
        table += 2


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_tensor_argument_is_found_in_a_set_from_outside(order):
    tensors = torch.ones(1), torch.ones(1)
    frozen = {tensors[1]}
    compiled = sg.compile(lambda x: x * (x in frozen))
    assert tuple(compiled(tensors[each]).item() for each in order) == order


def test_a_numpy_program_notices_a_change_in_a_tensor():
    scale = torch.nn.Parameter(torch.ones(1))
    compiled = sg.compile(lambda x: x * (scale * 2).item())
    results = [compiled(np.ones(1))[0]]
    scale.data += 1
    results.append(compiled(np.ones(1))[0])
    scale.data = torch.zeros(1)
    assert [*results, compiled(np.ones(1))[0]] == [2, 4, 0]


def test_a_numpy_program_that_draws_from_torch_is_refused():
    before = torch.get_rng_state()
    with pytest.raises(sg.UnsupportedError, match="draws from torch"):
        sg.compile(lambda x: x * torch.rand(()).item())(np.ones(1))
    assert torch.equal(torch.get_rng_state(), before)
