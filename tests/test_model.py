import copy

import pytest
import safetensors.torch
import torch

import vvtorch
from vvtorch.errors import FaceError, ModelError
from vvtorch.model import SHIPPED
from vvtorch.recognition import Threshold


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


def test_the_agreement_map_averages_to_the_score(model, draw):
    first, second = model.describe(draw([0], 25)), model.describe(draw([0]))
    half = model.recognizer.agreement(first, second)[0, 0, :, :7]
    torch.testing.assert_close(half.sum() / 60, model.recognizer.compare(first, second)[0, 0])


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


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "model")
    assert vvtorch.pretrained(tmp_path / "model").fingerprint() == model.fingerprint()
    assert SHIPPED.stat().st_size < 15e6


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-999] + bytes([data[-999] ^ 1]) + data[-998:],
        lambda data: b"\x80\x04 a pickle",
        lambda data: safetensors.torch.save({"weight": torch.ones(2)}),
    ],
)
def test_a_wrong_or_damaged_model_file_is_refused(tmp_path, spoil):
    (tmp_path / "bad").write_bytes(spoil(SHIPPED.read_bytes()))
    with pytest.raises(ModelError, match="bad: "):
        vvtorch.pretrained(tmp_path / "bad")


@pytest.mark.parametrize("people", [1, 5, 60, 1000])
def test_the_threshold_keeps_its_risk_on_the_strangers_that_it_assumes(people):
    likeness = torch.rand(20_000, 1).expand(-1, people)
    noise = torch.randn(20_000, people)
    scores = 0.1 + 0.3 * likeness + 0.04 * torch.randn(20_000, 1) + 0.05 * (noise + 0.07 * (noise.square() - 1))
    best = scores.amax(1, keepdim=True)
    sample = torch.cat([best, scores.where(scores < best, -torch.inf)[:, :128]], 1)
    bars = Threshold(0.1, 0.3, 0.04, 0.05)(sample, likeness[:, :1].expand_as(sample), people)
    assert 0.0005 < (best[:, 0] >= bars).float().mean() < 0.02


def test_the_only_person_photographed_like_the_probe_needs_a_higher_score():
    scores, likeness = 0.05 * torch.randn(1, 60).repeat(2, 1), torch.zeros(2, 60)
    scores[:, 0], likeness[1, 0] = 0.3, 0.7
    elsewhere, alike = Threshold()(scores, likeness, 60)
    assert elsewhere < 0.3 < alike
