import pytest
import torch
import torch.nn.functional as F

from vvtorch.errors import DataError
from vvtorch.faces import Embeddings
from vvtorch.model_file import read_model, write_model
from vvtorch.recognition import Adapted, TemplateRecognizer, Turning, fit_turning
from vvtorch.recognition.gains import STRANGERS, match_error

FEATURES = 24


def embedded(vectors, yaw):
    nothing = vectors[:, :0]
    return Embeddings(F.normalize(vectors, dim=1), nothing, nothing, torch.stack([yaw, 0 * yaw], 1))


def linear_class(people, seed, bend=1.0):
    """Two frontal faces and two profiles of each person. A turn rotates their vector, shifts it and adds noise."""
    world = torch.Generator("cpu").manual_seed(0)
    skew, shift = torch.randn(FEATURES + 1, FEATURES, generator=world, device="cpu").split(FEATURES)
    rotation = torch.linalg.matrix_exp(0.12 * bend * (skew - skew.T))
    chance = torch.Generator("cpu").manual_seed(seed)
    identity, *noise = torch.randn(5, people, FEATURES, generator=chance, device="cpu")
    turned = identity @ rotation + bend * shift
    vectors = torch.cat([identity, identity, turned, turned]) + 0.5 * torch.cat(noise)
    yaw = torch.tensor([5.0, -20, 80, -85], device="cpu").repeat_interleave(people)
    return embedded(vectors, yaw).to(torch.get_default_device()), torch.arange(people).repeat(4)


@pytest.fixture(scope="module")
def fit():
    return fit_turning(*linear_class(200, seed=1))


def test_profiles_of_new_people_find_their_frontal_faces(device):
    fit = fit_turning(*linear_class(200, seed=1))
    new, person = linear_class(100, seed=2)
    turned = fit.change(new.vector, new.pose)
    before, after = (vectors[200:] @ new.vector[:100].T for vectors in (new.vector, turned))
    assert (before.argmax(1) == person[200:]).float().mean() < 0.6
    assert (after.argmax(1) == person[200:]).float().mean() > 0.9

    same = person[200:, None] == person[:100]
    assert fit.gain.worthwhile
    assert fit.gain.after == pytest.approx(match_error(after[same], after[~same]), abs=0.05)
    frontal_strangers = (new.vector[100:200] @ new.vector[:100].T)[~same[:100]]
    assert after[~same].std() / frontal_strangers.std() == pytest.approx(1, abs=0.1)
    assert abs(after[~same].mean() - frontal_strangers.mean()) < 0.02


def test_frontal_vectors_stay_and_the_rest_change_gradually(fit):
    vectors = F.normalize(torch.randn(1, FEATURES), dim=1).expand(181, -1)
    yaw = torch.linspace(-90, 90, 181)
    turned = fit.change(vectors, embedded(vectors, yaw).pose)
    torch.testing.assert_close(turned[yaw.abs() <= 30], vectors[yaw.abs() <= 30])
    torch.testing.assert_close(turned, turned.flip(0))
    assert turned.diff(dim=0).norm(dim=1).max() < 0.06 < (turned[0] - vectors[0]).norm()


def test_there_is_no_gain_where_a_turn_changes_nothing():
    assert not fit_turning(*linear_class(40, seed=1, bend=0)).gain.worthwhile


def test_held_out_vectors_owe_nothing_to_their_own_person(fit):
    embeddings, person = linear_class(200, seed=1)
    embeddings.vector[0] = embeddings.vector[1]  # One of the first person's frontal faces.
    moved = (fit_turning(embeddings, person).held_out.vector - fit.held_out.vector)[400:402].norm(dim=1)
    assert moved[0] < moved[1] / 5


def test_too_few_people_are_refused():
    embeddings, person = linear_class(30, seed=1)
    with pytest.raises(DataError, match="19 people are seen from both"):
        fit_turning(embeddings, person, among=(person < 19) | (embeddings.pose[:, 0].abs() < 30))


def test_turning_has_the_gradients_of_its_formula(fit):
    turning = Turning(FEATURES, FEATURES).double()
    turning.load_state_dict(fit.change.state_dict())
    vectors = torch.randn(3, FEATURES, dtype=torch.float64, requires_grad=True)
    pose = torch.tensor([[0.0, 0], [50, 5], [-85, 0]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(turning, (vectors, pose), fast_mode=True)


def test_match_error_is_the_chance_that_some_stranger_wins():
    strangers = torch.arange(1000.0)
    assert match_error(torch.tensor([989.5]), strangers) == pytest.approx(1 - 0.99**STRANGERS, abs=1e-4)
    assert match_error(torch.tensor([1000.0, -1]), strangers) == 0.5


@torch.no_grad()
def test_a_turned_recognizer_explains_its_scores_and_saves(model, draw, tmp_path):
    probes, enrolled = (model.faces(draw([0, 1], yaw), *model.recognizer.crop) for yaw in (45, 0))
    turning = Turning(model.recognizer.describe(enrolled).shape[1], 4)
    turning.axes.normal_(std=0.1)
    turning.change.normal_()
    turned = Adapted(model.recognizer, turning)
    scores = turned(probes, enrolled)
    assert not torch.allclose(scores, model.recognizer(probes, enrolled), atol=1e-3)
    torch.testing.assert_close(turned.agreement(probes, enrolled).mean((1, 2, 3)), scores.diagonal())
    torch.testing.assert_close(turned.compare(turned.describe(probes), turned.describe_enrolled(enrolled)), scores)

    write_model(tmp_path / "turned", turned)
    assert read_model(tmp_path / "turned").fingerprint() == turned.fingerprint()
    with pytest.raises(ValueError, match="cannot be adapted"):
        Adapted(TemplateRecognizer(), turning)
