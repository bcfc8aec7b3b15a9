"""Model tests that cover every size in a range, not a few.

pytest examples/test_model.py
"""

import pytest
import torch
from torch import nn

import shapeguard as sg


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 8, kernel_size=4, stride=4)
        self.up = nn.ConvTranspose2d(8, 3, kernel_size=4, stride=4)
        self.head = nn.Conv2d(6, 1, kernel_size=1)

    @sg.shapes(image="batch 3 h w", returns="batch h w")
    def forward(self, image):
        coarse = self.up(self.down(image).relu())
        return self.head(torch.cat([coarse, image], 1))[:, 0]


EXAMPLE = (torch.ones(2, 3, 16, 16),)
SHAPES = ("batch 3 h w",)
SIZES = ["4 <= h <= 1024", "4 <= w <= 1024"]


def test_every_multiple_of_four_works():
    where = [*SIZES, "h % 4 == 0", "w % 4 == 0"]
    sg.assert_valid(Segmenter(), EXAMPLE, dynamic_shapes=SHAPES, where=where)


def test_no_other_size_does():
    result = sg.verify(Segmenter(), EXAMPLE, dynamic_shapes=SHAPES, where=SIZES)
    assert result.precondition == "h % 4 == 0 and w % 4 == 0"


def test_a_channels_last_image_is_refused_by_name():
    with pytest.raises(sg.GuardFailure, match="axis 1 of image: expected 3, actual 16"):
        Segmenter()(torch.ones(2, 16, 16, 3))


def test_new_sizes_do_not_keep_retracing(shapeguard):
    batches = [torch.ones(2, 3, size, size) for size in (16, 24, 32, 64)]
    shapeguard.assert_traces(Segmenter(), batches, at_most=2)
