import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms.v2.functional import to_pil_image

import vvtorch
from vvtorch import archive
from vvtorch.calibration import Examples, fit_threshold
from vvtorch.errors import DataError
from vvtorch.faces import Embeddings
from vvtorch.recognition import Recognizer, fit_whitening
from vvtorch.recognition.fusion import fit_share

LOOSE_RATE = 0.3
"""Two dozen people cannot vouch for a toy recognizer at the default rate."""


def embedded(vectors, quality):
    return Embeddings(F.normalize(vectors, dim=1), 0 * vectors[:, :1], quality, torch.zeros(len(vectors), 2))


def blurred_people(count):
    """Faces that drift towards one featureless face as they blur, so that two blurred strangers look alike."""
    blur = torch.rand(count, 1) ** 3
    return embedded(torch.randn(count, 128) + blur * torch.ones(128), blur)


@pytest.fixture(scope="module")
def calibrated(model):
    torch.manual_seed(0)
    recognizer = Recognizer()
    examples = Examples.of(blurred_people(600), list(map(str, range(600))))
    return model.using(recognizer, fit_threshold(recognizer, examples))


@pytest.mark.parametrize("people", [1, 30, 3000])
@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_sharp_and_blurred_strangers_alike_are_named_at_most_at_the_rate(calibrated, people, rate):
    probes, enrolled = blurred_people(3000), blurred_people(people)
    scores = calibrated.recognizer.score(probes, enrolled)
    named = (scores.amax(1) >= calibrated.needed(probes, enrolled, scores, rate=rate)).float()
    blurred = probes.quality[:, 0] > 0.4
    assert named[blurred].mean() <= rate >= named[~blurred].mean()
    assert rate < 0.1 or named.mean() > rate / 50  # It is not merely out of reach.


def test_two_blurred_faces_need_more_than_two_sharp_ones(calibrated):
    faces = blurred_people(200)
    ends = faces[faces.quality[:, 0].argsort()[[0, -1]]]
    (both_sharp, mixed), (_, blurred) = calibrated.needed_pairwise(ends, ends).tolist()
    assert blurred > max(both_sharp, mixed) + 0.2


def test_too_few_people_are_refused():
    with pytest.raises(DataError, match="faces of 5 people"):
        fit_threshold(Recognizer(), Examples.of(blurred_people(5), list("abcde")))


def test_whitening_is_worthwhile_only_where_photos_vary_along_few_axes():
    person = torch.arange(240) % 60
    plain = torch.randn(60, 48)[person] + 0.7 * torch.randn(240, 48)
    lit = plain + torch.randn(240, 3) @ torch.randn(3, 48)
    useless, useful = (fit_whitening(embedded(vectors, vectors[:, :0]), person).gain for vectors in (plain, lit))
    assert not useless.worthwhile
    assert useful.after < useful.before / 2


def test_fusion_is_worthwhile_only_with_a_partner_that_knows_something():
    person = torch.arange(400) % 100
    first, second = (F.normalize(torch.randn(100, 32)[person] + 0.9 * torch.randn(400, 32), dim=1) for _ in range(2))
    everybody = torch.ones(400, dtype=torch.bool)
    assert fit_share(first, second, person, everybody)[1].worthwhile
    assert not fit_share(first, second[torch.randperm(400)], person, everybody)[1].worthwhile


@pytest.fixture(scope="module")
def folder(tmp_path_factory, draw):
    root = tmp_path_factory.mktemp("people")
    for yaw in (0, 8):
        for person, image in enumerate(draw(range(100, 124), yaw)):
            (root / f"p{person}").mkdir(exist_ok=True)
            to_pil_image(image).save(root / f"p{person}" / f"{yaw}.png")
    return root


def test_the_manuals_recognizer_is_calibrated_evaluated_stored_and_explained(
    cli, model, folder, draw, tmp_path, monkeypatch
):
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text()
    (source,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "class Edges" in block]
    assert len(source.splitlines()) < 40
    (tmp_path / "my_recognizer.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    edges = __import__("my_recognizer").Edges

    vvtorch.calibrate(model.using(edges()), folder).model.save(tmp_path / "mine.safetensors")
    with vvtorch.Gallery(
        tmp_path / "people.db", vvtorch.pretrained(tmp_path / "mine.safetensors", parts=[edges])
    ) as gallery:
        gallery.enroll_many(zip("ab", draw(range(2)), strict=True))
        probes = draw(range(12), 4)
        answers = list(gallery.identify_many(probes, rate=LOOSE_RATE))
        assert [faces[0].name for faces in answers[:2]] == ["a", "b"]
        assert sum(faces[0].name is not None for faces in answers[2:]) <= LOOSE_RATE * 10
        assert len(list(archive.explain(gallery, probes[0], answers[0]))) == 1

    mine = "recognizer=single_rbf", "recognizer._target_=my_recognizer.Edges"
    assert cli("eval", "data=folder", f"faces={folder}", *mine, "plots=false", f"hydra.run.dir={tmp_path}").status == 0
    assert '"rank1": 1.0' in (tmp_path / "results.json").read_text()


def test_a_network_names_nobody_in_a_small_gallery_until_it_is_calibrated(cli, folder, roster, tmp_path):
    onnx = pytest.importorskip("onnx")
    middle = torch.nn.ZeroPad2d(-24)
    net = torch.nn.Sequential(middle, torch.nn.AvgPool2d(4), torch.nn.InstanceNorm2d(3), torch.nn.Flatten()).eval()
    onnx.save(torch.onnx.export(net, (torch.zeros(1, 3, 112, 112),), verbose=False).model_proto, tmp_path / "net.onnx")
    people, bare = tmp_path / "people.db", ["--model", tmp_path / "net.onnx", "--input", "insightface"]
    cli("enroll", people, roster / "front", *bare)
    done = cli("identify", people, roster / "front" / "p3.png", "--json")
    assert (done.lines[0]["name"], done.lines[0]["candidates"][0]["name"]) == (None, "p3")
    assert "vvtorch calibrate" in done.err

    assert cli("calibrate", folder, *bare, "-o", tmp_path / "net.onnx").status == 2
    assert "strangers named" in cli("calibrate", folder, *bare, "-o", tmp_path / "net.safetensors").out
    options = "--model", tmp_path / "net.safetensors", "--rate", LOOSE_RATE
    done = cli("identify", people, roster / "front" / "p3.png", "--json", *options)
    assert done.lines[0]["name"] == "p3"
