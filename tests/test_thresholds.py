import pytest
import torch

from vvtorch.recognition import CohortThreshold, Threshold
from vvtorch.recognition.thresholds.cohort import FEWEST


def stranger_scores(probes, people, level=0.1, spread=0.05):
    """Slightly skewed scores, about a level that differs from probe to probe."""
    noise = torch.randn(probes, people)
    return level + 0.04 * torch.randn(probes, 1) + spread * (noise + 0.07 * (noise.square() - 1))


def best_and_cohort(scores):
    best = scores.amax(1, keepdim=True)
    return torch.cat([best, scores.where(scores < best, -torch.inf)[:, :128]], 1)


def cohort_threshold(sample, people):
    return CohortThreshold().needed(sample, sample[:, :0], sample.T[:, :0], people)


@pytest.mark.parametrize("people", [1, 5, 60, 1000])
def test_the_lighting_threshold_keeps_its_promise_on_the_strangers_that_it_assumes(people):
    similarity = torch.rand(10_000, 1)
    sample = best_and_cohort(stranger_scores(10_000, people, 0.1 + 0.3 * similarity))
    needed = Threshold(0.1, 0.3, 0.04, 0.05)(sample, similarity.expand_as(sample), people)
    assert 0.0005 < (sample[:, 0] >= needed).float().mean() < 0.02


def test_the_only_person_photographed_like_the_probe_needs_a_higher_score():
    scores, similarity = 0.05 * torch.randn(1, 60).repeat(2, 1), torch.zeros(2, 60)
    scores[:, 0], similarity[1, 0] = 0.3, 0.7
    elsewhere, alike = Threshold()(scores, similarity, 60)
    assert elsewhere < 0.3 < alike


def test_a_second_copy_of_a_person_does_not_raise_the_lighting_threshold():
    scores, similarity = torch.tensor([[1.0, 1.0], [1.0, -torch.inf]]), torch.ones(2, 2)
    twice, once = Threshold()(scores, similarity, 2)
    assert twice == once < 1


@pytest.mark.parametrize("people", [FEWEST, 100, 1000])
@pytest.mark.parametrize(("level", "spread"), [(0.0, 0.1), (-300.0, 7.0)])
def test_a_gallery_sets_a_threshold_from_its_own_people_on_any_scale(people, level, spread):
    sample = best_and_cohort(stranger_scores(5000, people, level, spread))
    needed = cohort_threshold(sample, people)
    assert (sample[:, 0] >= needed).float().mean() < 0.02
    assert needed.median() < level + 8 * spread


def test_too_few_people_give_an_uncalibrated_recognizer_no_threshold():
    assert cohort_threshold(stranger_scores(3, FEWEST - 1), FEWEST - 1).isinf().all()
