import itertools
import math

import pytest
import torch
from torch.testing import assert_close

from vvtorch import ops

pytestmark = pytest.mark.usefixtures("device")


def by_loop(image, flow, weight):
    """The weighted sum of what lands on each pixel, and the sum of the weights."""
    height, width = flow.shape[1:]
    total, mass = torch.zeros_like(image), torch.zeros_like(weight)
    for y, x in itertools.product(range(height), range(width)):
        to_x, to_y = x + flow[0, y, x].item(), y + flow[1, y, x].item()
        for row, column in itertools.product(*((math.floor(at), math.floor(at) + 1) for at in (to_y, to_x))):
            if 0 <= row < height and 0 <= column < width:
                share = (1 - abs(to_x - column)) * (1 - abs(to_y - row)) * weight[0, y, x].exp()
                total[:, row, column] += share * image[:, y, x]
                mass[:, row, column] += share
    return total, mass


def test_each_kind_agrees_with_a_loop():
    image, flow, weight = torch.rand(3, 7, 9), 3 * torch.randn(2, 7, 9), torch.randn(1, 7, 9)
    total, mass = by_loop(image, flow, 0 * weight)
    landed = mass > 1e-3
    assert not landed.all()
    assert_close(ops.splat(image, flow, mode="sum"), (total, mass > 0))
    assert_close(ops.splat(image, flow), ((total / mass).where(landed, 0), landed))
    total, mass = by_loop(image, flow, weight)
    assert_close(ops.splat(image, flow, weight), ((total / mass).where(landed, 0), landed))


@pytest.mark.parametrize("size", [30.0, 1e4, torch.inf])
def test_a_great_weight_wins_its_overlap_and_spoils_nothing_else(size):
    image, flow, weight = torch.rand(1, 4, 12), torch.zeros(2, 4, 12), torch.full((1, 4, 12), -size)
    flow[0, :, :3], weight[..., :3] = 5, size
    view, valid = ops.splat(image, flow, weight)
    assert torch.equal(valid[0, 0], torch.arange(12) >= 3)
    assert_close(view[..., 3:], torch.cat([image[..., 3:5], image[..., :3], image[..., 8:]], -1))


def test_invalid_pixels_and_unknown_flow_land_nowhere():
    image, flow, known = torch.rand(1, 5, 6), torch.zeros(2, 5, 6), torch.ones(1, 5, 6, dtype=torch.bool)
    image[0, 1, 1], known[0, 1, 1] = torch.nan, False
    flow[0, 2, 2], flow[1, 3, 3] = torch.nan, -1e30
    view, valid = ops.splat(image, flow, valid=known)
    assert (~valid[0]).nonzero().tolist() == [[1, 1], [2, 2], [3, 3]]
    assert_close(view, image.where(valid, 0))
