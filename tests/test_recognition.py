from dataclasses import replace

import pytest
import torch

from vvtorch import Gallery, pretrained, recognition, synthesis
from vvtorch.nn.pyramid import CROP, Pyramid
from vvtorch.recognition.beymer_poggio import templates
from vvtorch.recognition.duvdevani_bar.viewspace import A3

POSES = torch.tensor([[0.0, 0], [15, 0], [-15, 0]])


def pixels():
    return torch.nn.Sequential(torch.nn.AvgPool2d(4), torch.nn.InstanceNorm2d(3))


MAKERS = {
    "templates": lambda model: recognition.TemplateRecognizer(winnow=False),
    "shifted": lambda model: recognition.ShiftedPatches(),
    "coefficients": lambda model: recognition.CoefficientRecognizer(),
    "single_rbf": lambda model: recognition.SingleRBF(),
    "viewspace": lambda model: recognition.Viewspace(normalised=True, negatives=True),
    "regional": lambda model: recognition.RegionalViewspace(model.recognizer),
    "embedding": lambda model: recognition.Embedding(pixels()),
    "eyes": lambda model: recognition.EyeAligned(model.recognizer, model.prior),
    "views": lambda model: recognition.VirtualViews(
        synthesis.PriorDeformation(model.prior), recognition.Embedding(pixels())
    ),
}


@pytest.fixture(scope="module")
def crops(model, draw):
    def crop(people, yaw=0.0):
        photos = draw(people, yaw)
        return Pyramid(photos).faces(model.finder(photos), *CROP)

    return torch.no_grad()(crop)


@pytest.fixture(scope="module")
def examples(crops):
    views = [crops(range(30, 42), yaw)[:, None] for yaw in POSES[:, 0].tolist()]
    faces = type(views[0]).cat(views, 1)
    return type(faces)(faces.image, faces.valid, faces.landmarks, POSES.expand(12, -1, -1))


@pytest.mark.parametrize("name", MAKERS)
def test_every_recognizer_works_in_a_gallery(name, model, examples, draw, tmp_path):
    mine = model.using(MAKERS[name](model).fit(examples), threshold=-100)
    Gallery(tmp_path / "people.db", model).enroll_many(zip("ab", draw(range(2)), strict=True))
    gallery = Gallery(tmp_path / "people.db", mine)
    gallery.enroll("c", draw([2])[0])
    probes = draw(range(3), 3)
    assert [faces[0].name for faces in gallery.identify_many(probes)] == ["a", "b", "c"]
    assert mine(probes, draw(range(3))).argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", MAKERS)
@torch.no_grad()
def test_every_recognizer_is_saved_and_scores_the_same(name, model, examples, tmp_path):
    mine = model.using(MAKERS[name](model).fit(examples), threshold=0.25)
    mine.save(tmp_path / "mine")
    loaded = pretrained(tmp_path / "mine", parts=[pixels()])
    assert loaded.fingerprint() == mine.fingerprint()
    assert loaded.threshold.score == 0.25
    probes, enrolled = examples[:2, 1], examples[:2, 0]
    torch.testing.assert_close(loaded.recognizer(probes, enrolled), mine.recognizer(probes, enrolled))


def test_virtual_views_help_an_embedding_that_knows_no_pose(model, crops):
    plain, probes, enrolled = recognition.Embedding(pixels()), crops(range(8), 30), crops(range(8))
    viewed = recognition.VirtualViews(synthesis.PriorDeformation(model.prior), plain)
    assert (viewed(probes, enrolled).diagonal() > plain(probes, enrolled).diagonal() + 0.02).all()


def test_template_scores_do_not_depend_on_the_batch_or_chunks(crops, monkeypatch):
    recognizer = recognition.TemplateRecognizer(winnow=False)
    probes, views = recognizer.describe(crops(range(3), 10)), recognizer.describe(crops(range(4), 15))
    together = recognizer.compare(probes, views)
    monkeypatch.setattr(templates, "chunk_size", lambda *_: 1)
    torch.testing.assert_close(recognizer.compare(probes, views), together, atol=1e-3, rtol=0)


def test_winnowing_skips_views_that_look_the_other_way(crops):
    scores = recognition.TemplateRecognizer()(crops([0], 20), type(crops([0])).cat([crops([0], 20), crops([0], -20)]))
    assert scores.tolist() == [[pytest.approx(1, abs=0.01), -torch.inf]]


def test_a_view_that_is_nearly_frontal_is_tried_from_both_sides(crops):
    probes, views = crops([0, 0]), crops([0, 0])
    probes = replace(probes, pose=torch.tensor([[-2.0, 0], [2, 0]]))
    views = replace(views, pose=torch.tensor([[3.0, 0], [-3, 0]]))
    assert recognition.TemplateRecognizer()(probes, views).min() > 0.9


def test_modules_with_negatives_answer_only_to_their_own_face(examples):
    responses = recognition.Viewspace(negatives=True).fit(examples).describe(examples[:, 1])
    assert responses.diagonal().min() > 0.7 > 0.3 > (responses - responses.diagonal().diag()).max()


def test_each_viewspace_module_gives_1_on_its_own_views(examples):
    viewspace = recognition.Viewspace().fit(examples)
    assert A3()(examples[:, 0]).shape == (12, 510)
    for view in range(3):
        torch.testing.assert_close(viewspace.describe(examples[:, view]).diagonal(), torch.ones(12), atol=1e-3, rtol=0)


@torch.no_grad()
def test_rounding_noise_does_not_move_the_papers_templates(model, draw):
    faces, recognizer = model.faces(draw(range(8))), recognition.TemplateRecognizer(winnow=False)
    nudged = replace(faces, landmarks=faces.landmarks + 1e-4 * torch.randn_like(faces.landmarks))
    torch.testing.assert_close(recognizer(faces, nudged), recognizer(faces, faces), atol=2e-3, rtol=0)
