import subprocess
import sys

import pytest
import torch
from support.torch_checks import assert_same
from torch import nn

import shapeguard as sg


class Counting(nn.Module):
    """Two of its buffers are views of one."""

    def __init__(self, device):
        super().__init__()
        self.layer = nn.Linear(4, 2, device=device)
        both = torch.zeros(8, device=device)
        self.register_buffer("all", both[2:])
        self.register_buffer("some", both[2::4])

    def forward(self, x):
        self.all += 1
        return self.layer(x) + self.some + torch.ones(2, device="cuda" if x.is_cuda else "cpu")


def saved(tmp_path, device):
    model = Counting(device)
    program = sg.export(model, (torch.ones(3, 4, device=device),), dynamic_shapes=("n 4",))
    program.save(tmp_path / "model.sg")
    return model, tmp_path / "model.sg"


@pytest.mark.parametrize(
    ("home", "map_location", "place"),
    [
        ("cuda", None, "cuda"),
        ("cuda", "cpu", "cpu"),
        ("cuda", {"cuda:0": "cpu"}, "cpu"),
        ("cuda", {torch.device("cuda"): torch.device("cpu")}, "cpu"),
        ("cuda", {"cuda:1": "cpu"}, "cuda"),
        ("cpu", "cuda", "cuda"),
    ],
)
def test_a_program_moves_with_its_weights(tmp_path, home, map_location, place):
    model, path = saved(tmp_path, home)
    program, x = sg.load(path, map_location=map_location), torch.randn(5, 4)
    for _ in range(2):
        assert_same(program(x.to(place)), model(x.to(home)).to(place))
    assert not program.check(x.to("cpu" if place == "cuda" else "cuda"))


def test_a_program_from_under_autocast_keeps_its_casts(tmp_path):
    layer, x = nn.Linear(4, 2).cuda(), torch.randn(3, 4, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        sg.export(layer, (x,)).save(tmp_path / "layer.sg")
        expected = layer(x).cpu()
    assert_same(sg.load(tmp_path / "layer.sg", "cpu")(x.cpu()), expected)


def test_it_loads_in_a_process_without_cuda(tmp_path, monkeypatch):
    model, path = saved(tmp_path, "cuda")
    expected = model(torch.ones(1, 4, device="cuda")).tolist()
    code = f"""if True:
        import pytest, torch, shapeguard as sg
        with pytest.raises(ValueError, match="saved on cuda:0.*map_location"):
            sg.load({str(path)!r})
        with pytest.raises(ValueError, match="map_location names cuda"):
            sg.load({str(path)!r}, map_location="cuda")
        result = sg.load({str(path)!r}, map_location="cpu")(torch.ones(1, 4))
        torch.testing.assert_close(result, torch.tensor({expected}))"""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("map_location", ["gpu", {"cuda": None}, len])
def test_a_map_location_that_is_no_device(tmp_path, map_location):
    with pytest.raises(ValueError, match="is not a device"):
        sg.load(saved(tmp_path, "cpu")[1], map_location)
