"""Blur, Gabor filters, correlation and pictures."""

import itertools
import math

import cv2
import numpy as np
import pytest
import skimage.filters
import torch
from torch.testing import assert_close

from tests.ops.patterns import grid, smooth
from vvtorch import ops
from vvtorch.nn import GaborBank

pytestmark = pytest.mark.usefixtures("device")
both_paths = pytest.mark.parametrize("size", [(50, 61), (131, 110)], ids=["products", "transform"])


@pytest.mark.parametrize("size", [(40, 51), (300, 170)])
def test_blur_agrees_with_opencv(size):
    image = torch.rand(1, *size)
    expected = torch.tensor(cv2.GaussianBlur(image[0].cpu().numpy(), (15, 15), 2.0))
    assert_close(ops.blur(image, 2.0)[0, 8:-8, 8:-8], expected[8:-8, 8:-8], atol=1e-5, rtol=0)
    assert_close(ops.blur(torch.ones_like(image), 2.0, (9, 200)), torch.ones(1, 9, 200))


@both_paths
def test_gabor_agrees_with_scikit_image(size):
    image, wavelength, orientation = torch.rand(1, *size), [4.0, 7.5], [0.3, 2.0]
    responses = ops.gabor(image, torch.tensor(wavelength), torch.tensor(orientation))[0]
    centred = (image[0] - image.mean()).cpu().numpy()
    for response, length, angle in zip(responses, wavelength, orientation, strict=True):
        real, imaginary = skimage.filters.gabor(centred, 1 / length, angle, n_stds=6, mode="constant")
        assert np.abs(response.cpu().numpy() - (real + 1j * imaginary)).max() < 5e-4


@both_paths
def test_gabor_reads_a_wave(size):
    x, y = grid(size)
    phase = (x * math.cos(0.5) + y * math.sin(0.5)) * 2 * math.pi / 6
    tuned, crossed = ops.gabor(phase.cos()[None], torch.full((2,), 6.0), torch.tensor([0.5, 0.5 + math.pi / 2]))[0]
    middle = (slice(16, -16),) * 2
    assert_close(tuned[middle], torch.polar(torch.tensor(0.5), phase)[middle], atol=2e-3, rtol=0)
    assert crossed[middle].abs().max() < 2e-3


@both_paths
def test_a_sparse_grid_samples_the_dense_response(size):
    image = torch.rand(2, 3, *size)
    dense, sparse = GaborBank([4, 60], 3)(image), GaborBank([4, 60], 3, stride=5)(image)
    assert_close(sparse, dense[..., 2::5, 2::5][..., : size[0] // 5, : size[1] // 5], atol=1e-5, rtol=0)


@pytest.mark.parametrize("stride", [1, 2, 3, 4])
def test_a_stride_is_a_sparse_grid(stride):
    image, wavelength, orientation = torch.rand(2, 1, 23, 30), torch.tensor([4.0, 9]), torch.tensor([0.3, 2.0])
    y, x = ((torch.arange(side // stride) + 0.5) * stride - 0.5 for side in (23, 30))
    assert_close(
        ops.gabor(image, wavelength, orientation, stride=stride), ops.gabor_at(image, wavelength, orientation, x, y)
    )


def test_a_bank_learns_a_wave():
    wave, bank = (grid((40, 40))[:1] * 2 * math.pi / 6).cos(), GaborBank([7.5], 1, stride=20)
    optimiser = torch.optim.Adam([bank.log_wavelength], 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        (-bank(wave).abs().sum()).backward()
        optimiser.step()
    assert bank.log_wavelength.exp().item() == pytest.approx(6, abs=0.1)


def test_correlate_agrees_with_opencv():
    probes, views = torch.rand(3, 1, 9, 12), torch.rand(4, 1, 9, 12)
    expected = [
        [cv2.matchTemplate(p[0].cpu().numpy(), v[0].cpu().numpy(), cv2.TM_CCOEFF_NORMED).item() for v in views]
        for p in probes
    ]
    assert_close(ops.correlate(probes, views), torch.tensor(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shift", [0, 2])
@pytest.mark.parametrize("masks", [0, 1, 2])
def test_masks_and_shifts_agree_with_a_plain_loop(shift, masks):
    probes, views = torch.rand(3, 2, 9, 11) + 5, torch.rand(4, 2, 9, 11)
    probe_mask, view_mask = (
        torch.rand(3, 1, 9, 11) < (0.7 if masks else 2),
        torch.rand(4, 1, 9, 11) < (0.7 if masks > 1 else 2),
    )
    expected, (x, y) = torch.full((3, 4), -1.0), grid((9, 11))
    for p, v, dy, dx in itertools.product(range(3), range(4), *[range(-shift, shift + 1)] * 2):
        view, mask = (value.roll((dy, dx), (-2, -1)) for value in (views[v], view_mask[v, 0]))
        keep = probe_mask[p, 0] & mask & (y >= dy) & (y < 9 + dy) & (x >= dx) & (x < 11 + dx)
        score = torch.stack([probes[p][:, keep].flatten(), view[:, keep].flatten()]).corrcoef()[0, 1]
        expected[p, v] = max(expected[p, v], score)
    given = {"probe_mask": probe_mask if masks else None, "view_mask": view_mask if masks > 1 else None}
    for chunk in (None, 2):
        assert_close(ops.correlate(probes, views, shift=shift, chunk=chunk, **given), expected, atol=1e-4, rtol=0)


def test_flat_or_disjoint_images_score_zero():
    image, left = torch.rand(1, 1, 30, 30), (grid((30, 30))[:1] < 15)[None]
    assert ops.correlate(torch.full_like(image, 0.3), image) == 0
    assert ops.correlate(image, image, probe_mask=left, view_mask=~left) == 0


def test_local_correlation_maps_agreement():
    image = smooth(1, 30, 60, sigma=1)
    agreement = ops.local_correlation(image, torch.cat([2 * image[..., :30] + 1, -image[..., 30:]], -1), 2.0)
    assert agreement[..., :22].min() > 0.999 and agreement[..., 38:].max() < -0.999


def test_flow_colours():
    flow = torch.tensor([[2.0, -2, 0, 1, 1], [0, 0, 0, 0, 0]])[:, None]
    valid = torch.tensor([[[True] * 4 + [False]]])
    expected = torch.tensor([[1.0, 0, 0], [0, 1, 1], [1, 1, 1], [1, 0.5, 0.5], [0, 0, 0]]).T[:, None]
    assert_close(
        ops.flow_to_colour(torch.stack([flow, 50 * flow]), valid), expected.expand(2, -1, -1, -1), atol=1e-5, rtol=0
    )


def test_an_arrow_runs_from_its_pixel_to_its_target():
    flow = torch.tensor([9.0, 0])[:, None, None].expand(2, 24, 24)
    ink = ops.draw_arrows(torch.zeros(1, 24, 24), flow, step=24)[0] > 0
    assert ink[12].nonzero().flatten().tolist() == list(range(12, 22))
    assert ink[11, 18:21].any() and ink[13, 18:21].any() and not ink[:9].any()
