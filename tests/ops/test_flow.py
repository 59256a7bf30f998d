import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.ops.patterns import about_centre, grid, smooth, waves
from vvtorch import ops

pytestmark = pytest.mark.usefixtures("device")


def pair(flow):
    points = grid(flow.shape[-2:])
    return waves(points + flow), waves(points)


def error(found, flow, border=8):
    return (found - flow)[..., border:-border, border:-border].norm(dim=-3).mean()


@pytest.mark.parametrize("size", [(64, 64), (45, 83), (150, 201)])
@pytest.mark.parametrize("motion", [{"shift": (3.3, -2.1)}, {"degrees": 3.0}, {"scale": 1.05}])
@pytest.mark.parametrize(("quality", "limit"), [("fast", 0.3), ("balanced", 0.2), ("fine", 0.08)])
def test_known_motions(size, motion, quality, limit):
    flow = ops.flow_from_transform(about_centre(size, **motion), size)
    assert error(ops.optical_flow(*pair(flow), quality=quality), flow) < limit


def test_identical_images_do_not_move():
    image = waves(grid((64, 64)))
    assert ops.optical_flow(image, image).abs().max() < 1e-3


def test_it_is_as_accurate_as_opencv_dis():
    ours, theirs, dis = 0, 0, cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    for flow in smooth(8, 2, 64, 64, sigma=14, spread=1.5):
        images = pair(flow)
        found = dis.calc(*((image[0] * 255).round().byte().cpu().numpy() for image in images), None)
        theirs += error(torch.tensor(np.moveaxis(found, -1, 0)), flow)
        ours += error(ops.optical_flow(*images), flow)
    assert ours < theirs


def test_a_change_of_brightness_is_not_motion():
    flow = smooth(2, 64, 64, sigma=16)
    reference, image = pair(flow)
    assert error(ops.optical_flow(reference, image + 0.15), flow, 12) < 0.25


@pytest.mark.parametrize("motion", [{"shift": (20.0, -14.0)}, {"scale": 0.4}, {"scale": 2.5}, {"degrees": 60.0}])
def test_an_initial_flow_reaches_large_motions(motion):
    flow = ops.flow_from_transform(about_centre((96, 96), **motion), (96, 96))
    found = ops.optical_flow(*pair(flow), initial=flow + 1, quality="fine")
    assert error(found, flow, 36) < 0.15 * max(1, motion.get("scale", 1))


def test_masked_pixels_have_no_say():
    flow = ops.flow_from_transform(about_centre((64, 64), shift=(2.0, 1.0)), (64, 64))
    reference, image = pair(flow)
    mask = torch.ones(1, 64, 64, dtype=torch.bool)
    mask[:, 24:38, 24:38] = False
    spoilt = reference.where(mask, image.roll(5, -1))
    found = ops.optical_flow(spoilt, image, mask=mask)
    assert error(found, flow, 24) < 0.3 < error(ops.optical_flow(spoilt, image), flow, 24)
    assert_close(found, ops.optical_flow(reference.where(mask, torch.nan), image, mask=mask))


def test_every_channel_counts():
    points, shift = grid((64, 64)), torch.tensor([2.0, -1.5])[:, None, None]
    assert error(ops.optical_flow(((points + shift) / 4).sin(), (points / 4).sin()), shift.expand(2, 64, 64)) < 0.1


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (3, 2), (300, 5)])
def test_any_size(size):
    flow = ops.optical_flow(torch.rand(1, *size), torch.rand(1, *size))
    assert flow.shape == (2, *size) and flow.isfinite().all()


def test_one_reference_broadcasts_and_chunks_change_nothing():
    reference, images = smooth(1, 40, 40), smooth(7, 1, 40, 40)
    expected = ops.optical_flow(reference.repeat(7, 1, 1, 1), images, chunk=100)
    assert_close(ops.optical_flow(reference, images, chunk=3), expected, atol=1e-3, rtol=0)
    assert ops.optical_flow(images[:2, None], images).shape == (2, 7, 2, 40, 40)


def test_descent_through_the_flow_finds_a_shift():
    points, shift = grid((48, 48)), torch.zeros(2, 1, 1, requires_grad=True)
    wanted, optimiser = torch.tensor([1.5, -1.0]), torch.optim.Adam([shift], 0.15)
    for _ in range(100):
        optimiser.zero_grad()
        flow = ops.optical_flow(waves(points), waves(points - shift))
        (flow[:, 12:-12, 12:-12].mean((1, 2)) - wanted).square().sum().backward()
        optimiser.step()
    assert_close(shift.flatten(), wanted, atol=0.06, rtol=0)


def test_the_slower_qualities_keep_a_motion_boundary():
    ground, square = (ops.blur(torch.rand(1, 160, 160), 1.0) for _ in range(2))
    inside = torch.zeros(1, 160, 160, dtype=torch.bool)
    inside[:, 50:110, 50:110] = True
    reference = square.where(inside, ground)
    image = square.roll(4, -1).where(inside.roll(4, -1), ground)
    truth = torch.cat([4.0 * inside, 0.0 * inside])
    fast, balanced, fine = (ops.optical_flow(reference, image, quality=q) for q in ("fast", "balanced", "fine"))
    assert error(fine, truth) < error(balanced, truth) < error(fast, truth) / 1.5
    # Four pixels to either side of the square's top edge, which hides nothing.
    assert (fine[0, 53, 60:100] - 4).abs().mean() < 0.4 > fine[0, 46, 60:100].abs().mean()


def test_the_closing_steps_do_not_follow_noise(monkeypatch):
    flow = smooth(2, 256, 256, sigma=60)
    points = grid((256, 256))
    soft_and_grainy = [waves(at / 6) + 0.01 * torch.randn(1, 256, 256) for at in (points + flow, points)]
    wary = ops.optical_flow(*soft_and_grainy, quality="fine")
    monkeypatch.setattr("vvtorch.ops.flow._NOISE", 0)
    assert error(wary, flow) < 0.8 * error(ops.optical_flow(*soft_and_grainy, quality="fine"), flow)
