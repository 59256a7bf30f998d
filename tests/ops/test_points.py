"""Fits between point sets, and flows from points and segments."""

import numpy as np
import pytest
import skimage.transform
import torch
from scipy.interpolate import RBFInterpolator
from torch.testing import assert_close

from tests.ops.patterns import MOTIONS, about_centre, grid
from vvtorch import ops

pytestmark = pytest.mark.usefixtures("device")
SIZE = (21, 30)


@pytest.mark.parametrize("motion", MOTIONS.values(), ids=MOTIONS)
def test_a_similarity_is_recovered(motion):
    transform, points = about_centre(SIZE, **motion), torch.rand(9, 2) * 20
    moved = ops.transform_points(transform, points)
    for fit in (ops.fit_similarity, ops.fit_affine):
        assert_close(fit(points, moved), transform, atol=1e-4, rtol=0)
    assert_close(ops.flow_from_points(points, moved, SIZE), ops.flow_from_transform(transform, SIZE), atol=2e-3, rtol=0)


def test_fits_agree_with_scikit_image_and_least_squares():
    source, target = torch.rand(2, 12, 2, dtype=torch.float64) * 50
    target = target * 0.2 + source
    a, b = source.cpu().numpy(), target.cpu().numpy()
    similarity = skimage.transform.estimate_transform("similarity", a, b).params[:2]
    assert_close(ops.fit_similarity(source, target), torch.tensor(similarity))
    assert_close(
        ops.fit_affine(source, target), torch.tensor(np.linalg.lstsq(np.c_[a, np.ones(12)], b, rcond=None)[0].T)
    )


@pytest.mark.parametrize("fit", [ops.fit_similarity, ops.fit_affine])
def test_weights_count_like_repeats(fit):
    source, target = torch.rand(2, 5, 2)
    repeats = [0, 0, 1, 2, 2, 2, 4]
    assert_close(fit(source, target, torch.tensor([2.0, 1, 3, 0, 1])), fit(source[repeats], target[repeats]))


def test_degenerate_points_get_the_simplest_answer():
    transform, line = about_centre(SIZE, 1.5, 30), torch.arange(4.0)[:, None] * torch.tensor([3.0, 1.7]) + 100
    assert_close(ops.fit_affine(line, ops.transform_points(transform, line)), transform, atol=2e-3, rtol=0)
    same = torch.full((3, 2), 7.3)
    assert_close(ops.fit_affine(same, same + 2), torch.tensor([[1.0, 0, 2], [0, 1, 2]]))


def test_the_spline_agrees_with_scipy():
    points = torch.rand(10, 2, dtype=torch.float64) * 20
    moves, pixels = torch.randn_like(points), grid(SIZE).flatten(1).T.double()
    expected = torch.tensor(RBFInterpolator(points.cpu().numpy(), moves.cpu().numpy())(pixels.cpu().numpy()))
    assert_close(ops.flow_from_points(points, points + moves, SIZE).flatten(1).T, expected, atol=1e-4, rtol=0)
    assert_close(ops.spline_weights(points, pixels) @ moves, expected, atol=1e-4, rtol=0)


def test_a_very_smooth_spline_is_affine():
    source, target = torch.rand(2, 8, 2) * 20
    affine = ops.flow_from_transform(ops.fit_affine(source, target), SIZE)
    assert_close(ops.flow_from_points(source, target, SIZE, smoothing=1e7), affine, atol=1e-3, rtol=0)


def beier_neely(pixel, segments, targets, a=1.0, b=2.0, p=0.5):
    total, weights = np.zeros(2), 0
    for (start, end), (new_start, new_end) in zip(segments, targets, strict=True):
        line, new_line = end - start, new_end - new_start
        u = (pixel - start) @ line / (line @ line)
        v = (pixel - start) @ np.array([-line[1], line[0]]) / np.linalg.norm(line)
        moved = new_start + u * new_line + v * np.array([-new_line[1], new_line[0]]) / np.linalg.norm(new_line)
        distance = abs(v) if 0 <= u <= 1 else np.linalg.norm(pixel - (start if u < 0 else end))
        weight = (np.linalg.norm(line) ** p / (a + distance)) ** b
        total, weights = total + weight * (moved - pixel), weights + weight
    return total / weights


def test_segments_agree_with_a_plain_loop():
    segments = torch.rand(5, 2, 2, dtype=torch.float64) * 20
    targets = segments + torch.randn_like(segments)
    expected = [
        beier_neely(p, segments.cpu().numpy(), targets.cpu().numpy()) for p in grid(SIZE).flatten(1).T.cpu().numpy()
    ]
    assert_close(
        ops.flow_from_segments(segments, targets, SIZE).flatten(1).T,
        torch.tensor(np.array(expected)),
        atol=1e-5,
        rtol=0,
    )


def test_segments_reproduce_a_rigid_motion_and_a_point_shifts():
    transform, segments = about_centre(SIZE, 1, 30, (2, 1)), torch.rand(4, 2, 2) * 20
    flow = ops.flow_from_segments(segments, ops.transform_points(transform, segments), SIZE)
    assert_close(flow, ops.flow_from_transform(transform, SIZE), atol=1e-3, rtol=0)
    point = torch.full((1, 2, 2), 5.0)
    assert_close(ops.flow_from_segments(point, point + 2, SIZE), torch.full((2, *SIZE), 2.0))
