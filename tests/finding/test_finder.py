import copy
import math
from pathlib import Path

import pytest
import skimage.data
import torch
from PIL import Image, ImageOps

from vvtorch import frames, read_image
from vvtorch.data.points import read_points
from vvtorch.data.sets import read_set
from vvtorch.experiments.conditions import spoil
from vvtorch.nn.pyramid import Pyramid
from vvtorch.nn.yunet import YuNetFinder

FIVE = [frames.LEFT_IRIS, frames.RIGHT_IRIS, frames.NOSE_TIP, frames.LEFT_MOUTH, frames.RIGHT_MOUTH]


@pytest.fixture
def find(model):
    return torch.no_grad()(lambda photo: model.finder(read_image(photo)[None]))


@pytest.mark.parametrize("degrees", [-30, 30])
def test_the_frame_follows_a_roll(find, hopper, degrees):
    level, rolled = find(hopper).frame[0], find(hopper.rotate(degrees, Image.Resampling.BICUBIC)).frame[0]
    assert math.degrees(level[3] - rolled[3]) == pytest.approx(degrees, abs=2)
    assert (rolled[2] / level[2]).item() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("scale", [0.25, 0.4, 2.5])
def test_the_box_follows_a_scaling(find, hopper, scale):
    assert (find(ImageOps.scale(hopper, scale)).box / scale - find(hopper).box).abs().max() < 12


@pytest.mark.parametrize(("yaw", "pitch"), [(30, 0), (0, 20), (20, -15)])
def test_pose_is_read_back_with_its_sign(model, draw, yaw, pitch):
    one_way, other_way = (model.finder(draw(range(4), sign * yaw, sign * pitch)).pose for sign in (1, -1))
    # A virtual view keeps its frontal shading, so it reads as less turned than it is.
    assert ((one_way - other_way) / 2).mean(0).tolist() == pytest.approx([0.9 * yaw, 0.7 * pitch], abs=6)


def test_each_face_of_a_group_is_found_largest_first(find, hopper):
    group, scales = Image.new("RGB", (1300, 620), "grey"), [0.5, 1.0, 0.3, 0.7]
    for left, scale in zip((0, 260, 780, 940), scales, strict=True):
        group.paste(ImageOps.scale(hopper, scale), (left, 10))
    assert (find(group).frame[:, 2] / find(hopper).frame[0, 2]).tolist() == pytest.approx([1, 0.7, 0.5, 0.3], abs=0.04)


@pytest.mark.parametrize("name", ["brick", "chelsea", "clock", "coffee", "coins", "grass", "moon", "page", "rocket"])
def test_nothing_is_found_in_pictures_with_no_face(find, name):
    assert len(find(getattr(skimage.data, name)())) == 0


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (33, 31), (200, 200)])
def test_odd_and_flat_pictures_hold_no_face(model, size):
    assert len(model.finder(torch.ones(2, 3, *size))) == 0


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_sideways_scan_gets_its_landmarks_in_its_own_frame(model, hopper, turns):
    photo = read_image(hopper)
    expected = model.finder(photo[None]).landmarks[0, FIVE, :2]
    for _ in range(turns):
        x, y = expected.T
        expected, photo = torch.stack([y, photo.shape[-1] - 1 - x], 1), photo.rot90(1, (1, 2))
    torch.testing.assert_close(model.finder(photo[None]).landmarks[:, FIVE, :2], expected[None], atol=0.5, rtol=0)


def test_small_faces_get_a_box_unless_only_larger_ones_are_wanted(model, find, hopper):
    small = ImageOps.scale(hopper, 24 / find(hopper).frame[0, 2].item())
    crowd = read_image(small).repeat(1, 4, 5)[None]
    assert len(model.finder(crowd)) == 20
    choosy = copy.deepcopy(model.finder)
    choosy.smallest = 80
    assert len(choosy(crowd)) == 0


def test_a_mask_hides_the_mouth_and_not_the_eyes(find, hopper):
    bare = find(hopper)
    masked = find(spoil(hopper, bare.landmarks[0].numpy(), "masked", "seed"))
    assert (masked.hidden[0, FIVE] > 0.5).tolist() == [False, False, True, True, True]
    assert bare.hidden[0, FIVE].max() < 0.5
    assert masked.uncertainty > bare.uncertainty


def test_a_pyramid_of_bytes_is_that_of_their_floats():
    photos = torch.randint(256, (2, 3, 131, 70), dtype=torch.uint8)
    of_bytes, of_floats = list(Pyramid(photos)), list(Pyramid(photos / 255))
    assert [level.shape[-2:] for level in of_bytes] == [(131, 70), (65, 35), (32, 17)]
    torch.testing.assert_close(of_bytes, of_floats)
    torch.testing.assert_close(of_bytes[2], torch.nn.functional.avg_pool2d(photos / 255, 4))


def test_small_crops_of_large_8_bit_photos_are_those_of_their_floats():
    photos, photo = torch.randint(256, (2, 3, 400, 330), dtype=torch.uint8), torch.tensor([1, 0, 1, 0])
    where = torch.tensor([[200.4, 90.5, 51.1, 0.79], [3, 5, 20, 0], [335, 390, 40, -2], [-90, 200, 30, 0.1]])
    of_bytes, of_floats = (Pyramid(x).crop(photo, where, 32, 1.0) for x in (photos, photos / 255))
    torch.testing.assert_close(of_bytes, of_floats, atol=1e-3, rtol=0)


def test_crops_from_several_levels_keep_their_order():
    pyramid, photo = Pyramid(torch.rand(2, 1, 200, 200)), torch.tensor([1, 0, 1, 0])
    where = torch.tensor([[100, 90, size, 0.2] for size in (150.0, 20, 60, 140)])
    alone = [pyramid.crop(photo[i, None], where[i, None], 32, 1.0) for i in range(4)]
    torch.testing.assert_close(pyramid.crop(photo, where, 32, 1.0), torch.cat(alone))


def test_a_photo_is_found_alike_in_any_batch(model, draw):
    photos = draw(range(5), 15)
    photos[1] = 0.5
    together = model.finder(photos)
    assert together.photo.tolist() == [0, 2, 3, 4]
    torch.testing.assert_close(together.landmarks[2:3], model.finder(photos[3:4]).landmarks, atol=1e-2, rtol=0)


@pytest.mark.parametrize(("name", "most"), [("london", 0.03), ("pointing04", 0.05), ("orl", 0.05)])
def test_landmarks_of_test_people(faces, find, name, most):
    truth, errors = read_points(faces / "landmarks.npz"), []
    records = [r for r in read_set(faces, name) if not r.prototype and max(abs(r.yaw or 0), abs(r.pitch or 0)) <= 40]
    for record in records[::7]:
        points = truth[record.file][FIVE, :2]
        miss = (find(faces / record.file).landmarks[0, FIVE, :2] - points).norm(dim=1).mean()
        errors.append(miss / (points[:2].mean(0) - points[3:].mean(0)).norm())
    assert torch.stack(errors).median() < most


def test_yunet_leads_to_the_same_landmarks(model, hopper, find):
    if not Path(torch.hub.get_dir(), "checkpoints", "yunet_final.pth").is_file():
        pytest.skip("kornia has not downloaded YuNet's weights")
    finder = YuNetFinder(model.finder.landmarker)
    for photo in (hopper, ImageOps.scale(hopper, 3)):
        ours, theirs = find(photo), finder(read_image(photo)[None])
        assert (theirs.landmarks - ours.landmarks)[..., :2].norm(dim=-1).mean() < 0.02 * ours.frame[0, 2]
    assert len(finder(torch.ones(1, 1, 30, 40))) == 0
