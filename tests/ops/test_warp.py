import cv2
import numpy as np
import oflibpytorch
import pytest
import torch
from torch.testing import assert_close

from tests.ops.patterns import MOTIONS, about_centre, grid, inverse, smooth, waves
from vvtorch import ops

pytestmark = pytest.mark.usefixtures("device")
SIZE = (37, 50)
motions = pytest.mark.parametrize("motion", MOTIONS.values(), ids=MOTIONS)


def test_bwarp_agrees_with_opencv():
    image, flow = smooth(3, *SIZE, spread=0.2), smooth(2, *SIZE, spread=3)
    x, y = (grid(SIZE) + flow).cpu().numpy()
    expected = cv2.remap(image.permute(1, 2, 0).cpu().numpy(), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    pulled, valid = ops.bwarp(image, flow)
    assert np.abs(pulled.permute(1, 2, 0).cpu().numpy() - expected).max() < 0.006  # OpenCV may round to 1/32 px
    assert (valid[0].cpu().numpy() == ((x >= 0) & (x <= 49) & (y >= 0) & (y <= 36))).mean() > 0.999


@motions
def test_inverse_is_exact_and_has_no_holes(motion):
    transform = about_centre(SIZE, **motion)
    back, valid = ops.invert_flow(ops.flow_from_transform(transform, SIZE))
    expected = ops.flow_from_transform(inverse(transform), SIZE)
    assert torch.equal(valid, ops.inside(grid(SIZE) + expected, *SIZE))
    assert_close(back, expected * valid, atol=2e-3, rtol=0)


@motions
def test_fwarp_matches_the_moved_pattern(motion):
    transform = about_centre(SIZE, **motion)
    view, valid = ops.fwarp(waves(grid(SIZE)), ops.flow_from_transform(transform, SIZE))
    expected = waves(grid(SIZE) + ops.flow_from_transform(inverse(transform), SIZE))
    assert valid.sum() > 200
    assert_close(view, expected * valid, atol=0.012, rtol=0)


def test_inverse_undoes_a_curved_flow():
    flow = smooth(4, 2, *SIZE, sigma=5, spread=1.5)
    back, valid = ops.invert_flow(flow)
    loop, valid = ops.concat_flows(back, flow, valid)
    assert valid[..., 8:-8, 8:-8].all()
    assert (loop * valid).abs().max() < 2e-3


def test_a_folded_flow_leaves_no_holes():
    flow = smooth(16, 2, 64, 64, sigma=2, spread=3)
    back, valid = ops.invert_flow(flow)
    assert valid[..., 16:-16, 16:-16].all()
    assert (ops.concat_flows(back, flow)[0] * valid).abs().max() < 0.02


def test_where_it_folds_the_nearest_wins_or_else_the_furthest_moved():
    image, flow = torch.zeros(1, 8, 20), torch.zeros(2, 8, 20)
    image[..., :8], flow[0, :, :8] = 1, 6  # The left part slides over columns 8 to 13.
    assert ops.fwarp(image, flow)[0][0, 4, 9:13].min() > 0.999
    assert ops.fwarp(image, flow, depth=-image)[0][0, 4, 9:13].min() > 0.999
    assert ops.fwarp(image, flow, depth=image)[0][0, 4, 9:13].max() < 0.001


def test_it_tears_past_max_stretch():
    flow = torch.zeros(2, 8, 30)
    flow[0, :, 10:] = 9
    assert ops.invert_flow(flow, max_stretch=32)[1].all()
    assert ops.invert_flow(flow, max_stretch=4)[1][0, 4].tolist() == [True] * 10 + [False] * 9 + [True] * 11


def moving_square(dx, dy, side=20):
    """The flow of a square on a still ground, and the pixels that it uncovers."""
    square = torch.zeros(1, 80, 80, dtype=torch.bool)
    square[:, 30 : 30 + side, 30 : 30 + side] = True
    flow = square * torch.tensor([dx, dy], dtype=torch.float32)[:, None, None]
    return square, flow, square & ~square.roll((round(dy), round(dx)), (1, 2))


@pytest.mark.parametrize("shift", [(24, 0), (0, -24), (24, 24), (-9, 5), (2, 0)])
@pytest.mark.parametrize("side", [2, 20])
def test_what_a_moving_square_uncovers_is_invalid(shift, side):
    square, flow, uncovered = moving_square(*shift, side)
    view, valid = ops.fwarp(square.float(), flow)
    assert torch.equal(valid, ~uncovered)
    assert_close(view, square.roll(shift[::-1], (1, 2)).float(), atol=1e-4, rtol=0)


def test_a_blurred_edge_tears_too():
    _, flow, uncovered = moving_square(24, 0)
    _, valid = ops.invert_flow(ops.blur(flow, 0.6))
    assert not valid[:, 33:47, 34:48].any() and uncovered[:, 33:47, 34:48].all()


@pytest.mark.parametrize("scale", [1.5, 4.0, 12.0, 25.0])
def test_a_zoom_does_not_tear(scale):
    assert ops.invert_flow(ops.flow_from_transform(about_centre(SIZE, scale, 10), SIZE))[1].all()


def test_a_crease_does_not_tear():
    flow = torch.zeros(2, 8, 60)
    flow[0] = 7 * (torch.arange(60) - 20).clamp_min(0)
    assert ops.invert_flow(flow)[1].all()


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool, torch.float32])
def test_labels_are_warped_exactly(dtype):
    labels = (torch.randint(2, (1, *SIZE)) * (2**40 + 1)).to(dtype)
    flow = torch.tensor([3.3, -1.8])[:, None, None].expand(2, *SIZE)
    for warp, shift in ((ops.bwarp, (2, -3)), (ops.fwarp, (-2, 3))):
        moved, valid = warp(labels, flow, mode="nearest")
        assert moved.dtype == dtype and valid.float().mean() > 0.8
        assert torch.equal(moved[valid], labels.roll(shift, (1, 2))[valid])
    assert not ops.sample(labels, grid(SIZE) + 100, "zeros", mode="nearest").any()


def test_bicubic_agrees_with_opencv_and_reads_no_unknown_pixel():
    flow, image = smooth(2, *SIZE, sigma=6), waves(grid(SIZE))
    known = torch.rand(1, *SIZE) > 0.01
    truth = waves(grid(SIZE) + flow)
    x, y = (grid(SIZE) + flow).cpu().numpy()
    expected = cv2.remap(image[0].cpu().numpy(), x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    cubic, valid = ops.bwarp(image.where(known, 1.0), flow, known, mode="bicubic")
    assert valid.float().mean() > 0.7
    assert (cubic - truth)[valid].abs().max() < 0.01
    assert (cubic - torch.tensor(expected))[valid].abs().max() < 0.004


def test_occlusion_is_what_a_square_covers_and_what_leaves():
    square, forward, _ = moving_square(7, -4)
    moved = square.roll((-4, 7), (1, 2))
    backward = -forward.roll((-4, 7), (1, 2))
    assert torch.equal(ops.occlusion(forward, backward), moved & ~square)
    pan = torch.tensor([5.0, 0])[:, None, None].expand(2, *SIZE)
    assert torch.equal(ops.occlusion(pan, -pan), grid(SIZE)[:1] >= SIZE[1] - 5)
    backward[:, 3, 5] = torch.nan
    assert (ops.occlusion(forward, backward) & ~moved).nonzero().tolist() == [[0, 3, 5]]


@pytest.mark.parametrize("size", [(74, 150), (18, 25), (37, 50), (60, 20)])
def test_a_resized_flow_is_the_flow_between_the_resized_images(size):
    ratio = torch.tensor([size[1] / SIZE[1], size[0] / SIZE[0]])[:, None, None]

    def motion(points):
        return torch.stack([0.1 * points[1] + 2, -0.05 * points[0]])

    expected = motion((grid(size) + 0.5) / ratio - 0.5) * ratio
    found = ops.resize_flow(motion(grid(SIZE)), size)
    assert_close(found[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2], atol=0.01, rtol=0)


def test_homographies_agree_with_opencv():
    homography = torch.tensor([[1.05, 0.1, -2], [-0.04, 0.95, 1], [1e-3, -2e-3, 1]])
    pixels = grid(SIZE).flatten(1).T
    expected = torch.tensor(cv2.perspectiveTransform(pixels[None].cpu().numpy(), homography.cpu().numpy())[0])
    assert_close(ops.transform_points(homography, pixels), expected, atol=1e-4, rtol=0)
    for scale in (1, -3):
        flow = ops.flow_from_transform(scale * homography, SIZE)
        assert_close(flow.flatten(1).T, expected - pixels, atol=1e-4, rtol=0)
    assert_close(ops.fit_homography(pixels[::97], expected[::97]), homography, atol=1e-3, rtol=0)
    weights = torch.ones(len(pixels))
    expected[0], weights[0] = 500, 0
    assert_close(ops.fit_homography(pixels, expected[None], weights), homography[None], atol=1e-3, rtol=0)


@motions
def test_concat_composes_transforms(motion):
    first, second = about_centre(SIZE, 0.9, 10, (1, 2)), about_centre(SIZE, **motion)
    ac, valid = ops.concat_flows(*(ops.flow_from_transform(t, SIZE) for t in (first, second)))
    both = torch.cat([second[:, :2] @ first[:, :2], second[:, :2] @ first[:, 2:] + second[:, 2:]], 1)
    assert valid.float().mean() > 0.8
    assert_close(ac * valid, ops.flow_from_transform(both, SIZE) * valid, atol=5e-3, rtol=0)


def test_concat_agrees_with_oflibpytorch():
    ab, bc = smooth(2, 1, 2, *SIZE, sigma=6, spread=2)
    ac, valid = ops.concat_flows(ab, bc)
    theirs = oflibpytorch.Flow(ab, "s").combine_with(oflibpytorch.Flow(bc, "s"), mode=3)
    assert_close(ac * valid, theirs.vecs * valid, atol=2e-3, rtol=0)


def test_a_flow_changes_its_reference_frame_and_back():
    """The paper's fwarp-vect and bwarp-vect."""
    deformation, between = ops.flow_from_transform(about_centre(SIZE, 1.1, 5), SIZE), smooth(2, *SIZE, sigma=9)
    moved, valid = ops.fwarp(deformation, between)
    back, valid = ops.bwarp(moved, between, valid)
    assert valid.float().mean() > 0.7
    assert_close(back * valid, deformation * valid, atol=0.01, rtol=0)


def test_validity_passes_through_a_chain():
    known = torch.ones(1, *SIZE, dtype=torch.bool)
    known[:, 10:20, 10:20] = False
    shift = ops.flow_from_transform(about_centre(SIZE, shift=(5.0, 0.0)), SIZE)
    expected = known.roll(5, -1)
    expected[..., :5] = False
    view, valid = ops.fwarp(waves(grid(SIZE)), shift, known)
    assert torch.equal(valid, expected)
    assert torch.equal(ops.invert_flow(shift, known)[1], expected)
    known[..., -5:] = False
    assert torch.equal(ops.bwarp(view, shift, valid)[1], known)
    assert torch.equal(ops.concat_flows(shift, -shift, None, valid)[1], known)
    assert not ops.bwarp(view, shift, flow_valid=known)[1][:, 10:20, 10:20].any()


def test_descent_through_fwarp_finds_a_shift():
    image, target = waves(grid(SIZE)), waves(grid(SIZE) - torch.tensor([1.7, -1.2])[:, None, None])
    shift = torch.zeros(2, 1, 1, requires_grad=True)
    optimiser = torch.optim.Adam([shift], 0.15)
    for _ in range(120):
        optimiser.zero_grad()
        view, valid = ops.fwarp(image, shift.expand(2, *SIZE))
        (view - target)[valid].square().mean().backward()
        optimiser.step()
    assert_close(shift.flatten(), torch.tensor([1.7, -1.2]), atol=0.03, rtol=0)
