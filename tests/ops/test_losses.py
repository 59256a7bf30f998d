import functools
import itertools
import math

import pytest
import torch
from torch.testing import assert_close

from tests.ops.patterns import grid, waves
from vvtorch import ops

pytestmark = pytest.mark.usefixtures("device")
LOSSES = {
    "charbonnier": ops.photometric_loss,
    "ssim": functools.partial(ops.photometric_loss, ssim=0.85),
    "census": functools.partial(ops.census_loss, window=3),
}
losses = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


def test_photometric_loss_of_a_constant_difference():
    image = torch.rand(3, 8, 9)
    assert ops.photometric_loss(image, image + 0.1).item() == pytest.approx(math.hypot(0.1, 1e-3) - 1e-3, rel=1e-4)


def test_census_loss_agrees_with_a_loop_and_ignores_brightness():
    first, second = torch.rand(2, 1, 5, 6)
    distances = []
    for (y, x), (v, u) in itertools.permutations(itertools.product(range(5), range(6)), 2):
        if max(abs(y - v), abs(x - u)) <= 2:
            a, b = (255 * (image[0, v, u] - image[0, y, x]).item() for image in (first, second))
            change = (a / math.sqrt(0.81 + a * a) - b / math.sqrt(0.81 + b * b)) ** 2
            distances.append(change / (0.1 + change))
    expected = sum(distances) / len(distances)
    assert ops.census_loss(first, second, window=5).item() == pytest.approx(expected, rel=1e-4)
    assert ops.census_loss(first, first + 0.2) < 1e-6


def test_smoothness_of_a_ramp_and_of_a_step_at_an_edge():
    ramp = 0.3 * grid((8, 11))[:1].expand(2, -1, -1)
    assert ops.smoothness_loss(ramp).item() == pytest.approx(0.15)
    assert ops.smoothness_loss(ramp, order=2) < 1e-6
    step = (ramp > 1).float()
    assert ops.smoothness_loss(step).item() == pytest.approx(0.05)
    assert ops.smoothness_loss(step, 0.01 * step).item() == pytest.approx(0.05 * math.exp(-1.5))


@losses
def test_invalid_pixels_have_no_say_and_items_are_apart(loss):
    first, second = torch.rand(2, 2, 3, 1, 8, 9)
    valid = torch.rand(2, 3, 1, 8, 9) > 0.3
    valid[0, 0] = False
    each = loss(first, second.where(valid, torch.nan), valid, reduction="none")
    assert each.shape == (2, 3) and each[0, 0] == 0
    assert_close(each[1, 2], loss(first[1, 2], second[1, 2], valid[1, 2]))
    assert_close(each.mean(), loss(first, second, valid))
    assert loss(first[:0], second[:0], reduction="none").shape == (0, 3)


@pytest.mark.parametrize("loss", [*LOSSES.values(), functools.partial(ops.smoothness_loss, edge=2.0)])
def test_gradcheck(loss):
    pair = [torch.rand(2, 6, 7, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    assert torch.autograd.gradcheck(loss, pair, fast_mode=True, nondet_tol=1e-9)


@losses
def test_a_flow_can_be_learnt_with_no_truth(loss):
    shift = torch.tensor([0.9, -0.6])[:, None, None]
    reference, image = waves(grid((24, 24)) + shift), waves(grid((24, 24)))
    coarse = torch.zeros(2, 2, 2, requires_grad=True)
    optimiser = torch.optim.Adam([coarse], 0.006, betas=(0.7, 0.99))
    for _ in range(50):
        optimiser.zero_grad()
        flow = ops.resize_flow(coarse, (24, 24))
        (loss(reference, *ops.bwarp(image, flow)) + 0.01 * ops.smoothness_loss(flow, reference)).backward()
        optimiser.step()
    assert (flow - shift).norm(dim=0).mean() < 0.15
