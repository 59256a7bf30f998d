import copy
from dataclasses import replace

import pytest
import torch

import vvtorch
from vvtorch.errors import FaceError


def test_turned_people_score_highest_against_themselves(model, draw, device):
    with torch.device("cpu"):
        probes, enrolled = draw(range(8), 30, 10), draw(range(8))
    scores = copy.deepcopy(model).to(device)(probes.to(device), enrolled.to(device))
    assert scores.argmax(1).tolist() == list(range(8))
    torch.testing.assert_close(scores.cpu(), model(probes, enrolled), atol=0.01, rtol=0)


def test_scores_are_symmetric_and_ignore_the_batch(model, draw, hopper):
    photos = [*draw(range(3), -20), vvtorch.read_image(hopper)]
    scores = model(photos, photos)
    torch.testing.assert_close(scores, scores.T, atol=1e-3, rtol=0)
    torch.testing.assert_close(model(photos[1:2], photos[3:]), scores[1:2, 3:], atol=1e-3, rtol=0)
    assert model([], photos).shape == (0, 4)


def test_the_gradient_in_both_photos_matches_finite_differences(model, draw):
    model = copy.deepcopy(model).double()
    photos = [(draw([0], yaw).double() + 0.01 * torch.randn(160, 160)).requires_grad_() for yaw in (20, 0)]
    for side, gradient in enumerate(torch.autograd.grad(model(*photos), photos)):
        step = torch.randn_like(gradient) * 1e-8
        more, less = (model(*(p + sign * step * (i == side) for i, p in enumerate(photos))) for sign in (1, -1))
        assert (more - less).item() / 2 == pytest.approx((gradient * step).sum().item(), rel=1e-2, abs=0)


def test_a_face_and_its_mirror_image_are_one_person(model, hopper):
    photo = vvtorch.read_image(hopper)
    assert model([photo], [photo, photo.flip(-1)])[0].tolist() == pytest.approx([1, 1], abs=0.03)


@torch.no_grad()
def test_the_agreement_map_averages_to_the_score(model, draw):
    first, second = (model.faces(draw([0, 1], yaw), *model.recognizer.crop) for yaw in (25, 0))
    agreement = model.recognizer.agreement(first, second)
    torch.testing.assert_close(agreement.mean((1, 2, 3)), model.recognizer(first, second).diagonal(), atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_batch_goes_on_past_a_faceless_picture_when_asked(model, draw):
    first, second = draw(range(2))
    blank = torch.zeros(1, 70, 50)
    scores = model([first, blank, second], [blank, second], faceless="skip")
    assert scores.isinf().tolist() == [[True, False], [True, True], [True, False]]
    torch.testing.assert_close(scores[::2, 1:], model([first, second], [second]), atol=1e-3, rtol=0)
    assert model([blank], [first], faceless="skip").tolist() == [[-torch.inf]]


@torch.no_grad()
def test_photos_may_come_from_an_iterator_that_reuses_its_buffer(model, draw):
    photos, buffer = draw(range(3)), torch.empty(3, 160, 160)
    torch.testing.assert_close(model(map(buffer.copy_, photos), iter(photos)), model(photos, photos))


def test_autocast_names_the_same_people(model, draw):
    probes, enrolled = draw(range(4), 20), draw(range(4))
    with torch.autocast("cpu"):
        assert model(probes, enrolled).argmax(1).tolist() == [0, 1, 2, 3]


def test_wrong_photos_are_named(model, draw):
    photos = draw(range(2))
    with pytest.raises(FaceError, match=r"enrolled\[2\]: no face"):
        model(photos, [*photos, torch.zeros(3, 50, 50)])
    with pytest.raises(ValueError, match=r"probes runs from .* expected the range \[0, 1\]"):
        model(photos * 255, photos)
    with pytest.raises(TypeError, match="divide 8-bit images by 255"):
        model(photos.byte(), photos)


@torch.no_grad()
def test_what_the_finder_says_is_covered_is_left_out_of_the_match(model, draw):
    face = model.faces(draw([0]), *model.recognizer.crop)
    middle = face.image.shape[-1] // 2
    below_eyes = replace(face, hidden=(face.landmarks[..., 1] > middle - 10).float())
    scribbled = face.image.clone()
    scribbled[..., middle + 5 :, :] = torch.rand_like(scribbled[..., middle + 5 :, :])
    assert model.recognizer(replace(below_eyes, image=scribbled), below_eyes) > 0.99
    assert model.recognizer(replace(face, image=scribbled), face) < 0.9


@torch.no_grad()
def test_frontalize_fills_the_hidden_side_and_says_so(model, draw):
    views, filled = model.frontalize(torch.cat([draw([0], 45), draw([0])]), 160)
    assert views.pose.abs().max() < 5
    left, right = (half.mean((1, 2, 3)) for half in filled.chunk(2, -1))
    assert left[0] > 0.03 and right[0] < 0.005  # The nose points left, and hides that side.
    assert left[1] + right[1] < 0.005
