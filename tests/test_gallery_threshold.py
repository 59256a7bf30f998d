import pytest
import torch
import torch.nn.functional as F

import vvtorch
from vvtorch.faces import Embeddings
from vvtorch.recognition import Recognizer
from vvtorch.recognition.thresholds.cohort import FEWEST
from vvtorch.recognition.thresholds.gallery import GalleryThreshold

MEASURES = 29


def embeddings(vectors):
    count = len(vectors)
    return Embeddings(
        F.normalize(vectors, dim=1), torch.zeros(count, 64), torch.randn(count, MEASURES), torch.zeros(count, 2)
    )


def clustered(count):
    """People of two kinds, who all share a large mean. dlib's network sees them so."""
    vectors = torch.randn(count, 128)
    vectors[:, 0] += 25
    vectors[:, 1] = 7 * torch.randn(count).sign()
    return vectors


def symmetric(people, level=0.0, spread=1.0):
    upper = torch.randn(people, people).triu(1)
    return level + spread * (upper + upper.T)


@pytest.fixture(scope="module")
def uncalibrated(model):
    return model.using(Recognizer())


@pytest.mark.parametrize(("level", "spread"), [(0.0, 0.1), (-300.0, 7.0)])
def test_gaussian_scores_give_the_gaussian_quantile_on_any_scale(level, spread, device):
    usual = torch.zeros(128, MEASURES)
    rule = GalleryThreshold(symmetric(128, level, spread), usual)
    scores = level + spread * torch.randn(5, 128)
    needed = rule.needed(scores, usual[:5], usual, people=1000, rate=0.05)
    expected = 4.265 * (1 + 2 / 128)  # A chance of 1e-5, and the doubt that 128 people leave.
    assert ((needed - level) / spread).tolist() == pytest.approx([expected] * 5, abs=0.25)


@pytest.mark.parametrize("people", [FEWEST, 100, 1000])
def test_clustered_people_are_named_and_strangers_are_not(uncalibrated, people):
    named, wrongly = [], []
    for _ in range(20):
        members = clustered(people)
        enrolled = embeddings(members)
        again = embeddings(members[:50] + 0.6 * torch.randn_like(members[:50]))
        for probes, results in ((again, named), (embeddings(clustered(200)), wrongly)):
            best = uncalibrated.recognizer.score(probes, enrolled).amax(1)
            results.append(best >= uncalibrated.needed(probes, enrolled))
    assert torch.cat(named).float().mean() > 0.85
    assert torch.cat(wrongly).float().mean() < 0.02


def test_two_photos_with_one_flaw_need_more_than_either_does_alone():
    quality = torch.randn(60, MEASURES)
    rule = GalleryThreshold(symmetric(60), quality)
    clean, blurred = torch.zeros(2, MEASURES)
    blurred[:4] = -5
    quality[0], quality[1] = clean, blurred
    scores = torch.eye(60)[[0, 0, 1, 1]]
    neither, probe, enrolled, both = rule.needed(scores, torch.stack([clean, blurred] * 2), quality, 60)
    assert neither == probe == enrolled
    assert both > neither + 4


def test_a_probe_that_resembles_everybody_is_not_named():
    usual = torch.zeros(60, MEASURES)
    scores = 10 + torch.linspace(-1, 1, 60)[None]
    assert GalleryThreshold(symmetric(60), usual).needed(scores, usual[:1], usual, 60) > scores.max()


def test_one_person_under_two_names_raises_it_by_under_a_deviation():
    table, usual = symmetric(FEWEST), torch.zeros(FEWEST, MEASURES)
    scores = torch.eye(FEWEST)[:1]
    before = GalleryThreshold(table, usual).needed(scores, usual[:1], usual, FEWEST)
    table[0, 1] = table[1, 0] = 1000
    after = GalleryThreshold(table, usual).needed(scores, usual[:1], usual, FEWEST)
    assert before <= after < before + 1


def test_too_few_people_or_copies_of_one_photo_give_no_threshold(uncalibrated):
    probes = embeddings(clustered(3))
    assert uncalibrated.needed(probes, embeddings(clustered(FEWEST - 1))).isinf().all()
    assert uncalibrated.needed(probes, embeddings(torch.eye(128)[:1].repeat(FEWEST, 1))).isinf().all()


def test_a_gallery_agrees_with_the_model_and_follows_its_people(model, draw, tmp_path):
    model = model.using(model.recognizer)
    fronts, turned = draw(range(FEWEST)), draw([0], 20)
    expected = model.needed(model.embed(turned)[0], model.embed(fronts)[0])
    with vvtorch.Gallery(tmp_path / "people.db", model) as gallery:
        for person, front in enumerate(fronts):
            gallery.enroll(f"p{person}", front)
        (face,) = gallery.identify(turned[0])
        assert face.threshold == pytest.approx(expected.item(), abs=0.02)
        gallery.remove("p5")
        (face,) = gallery.identify(turned[0])
        assert face.name is None
