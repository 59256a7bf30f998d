import importlib
import json
import pkgutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import vvtorch
from vvtorch import nn, synthesis
from vvtorch.data.tensors import read_tensors, write_tensors
from vvtorch.errors import ModelError
from vvtorch.model import SHIPPED
from vvtorch.model_file import read_model, write_model
from vvtorch.parts import PARTS, Part, digest
from vvtorch.recognition import Embedding, Recognizer, TemplateRecognizer, VirtualViews

FORMAT_1 = Path(__file__).parent / "formats" / "model-1.safetensors"


class Thumbnail(Recognizer):
    def __init__(self, pixels=8):
        super().__init__()
        self.pool = torch.nn.AdaptiveAvgPool2d(pixels)

    def describe(self, faces):
        return self.pool(faces.image).flatten(1)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    model.using(Thumbnail(5)).save(path)
    return path


@torch.no_grad()
def test_a_file_of_format_1_scores_and_decides_as_when_it_was_released(hopper):
    model = vvtorch.pretrained(FORMAT_1)
    stranger = Path(__file__).parent / "gallery" / "formats" / "pair.jpg"
    enrolled, _ = model.embed([vvtorch.read_image(hopper)])
    probes, _ = model.embed(map(vvtorch.read_image, [hopper.rotate(10), hopper.reduce(4), stranger]))
    assert model.recognizer.score(probes, enrolled)[:, 0].tolist() == pytest.approx([0.9042, 0.9278, 0.0071], abs=2e-3)
    assert model.needed(probes, enrolled).tolist() == pytest.approx([0.5656, 0.5983, 0.3111], abs=2e-3)


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = vvtorch.pretrained(tmp_path / "model")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert loaded.fingerprint() == model.fingerprint()
    assert SHIPPED.stat().st_size < 25e6


def test_a_loaded_model_holds_nothing_of_its_file(saved, tmp_path):
    # A memory map would stop Windows from replacing the file, and elsewhere shows what is written over it.
    path = tmp_path / "model"
    path.write_bytes(saved.read_bytes())
    tensors, _ = read_tensors(path)
    before = digest(tensors, "")
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert digest(tensors, "") == before


@pytest.mark.parametrize(
    "make",
    [
        lambda prior: synthesis.Mirrored(synthesis.RealView(), prior),
        lambda prior: synthesis.LinearClasses(nn.Points(), shape=nn.RegularizationNetwork(1.5), components=2),
        lambda prior: synthesis.ParallelDeformation(nn.ImageVectorizer(iterations=1), nn.Segments(), "combination"),
    ],
)
@torch.no_grad()
def test_a_fitted_synthesizer_is_saved(make, model, tmp_path):
    examples = nn.eye_normalised(synthesis.turning_examples(model.prior, torch.tensor([[0.0, 0], [15, 0]]), 4), 48, 16)
    synthesizer = make(model.prior).fit(examples[:3])
    write_model(tmp_path / "part", synthesizer)
    torch.testing.assert_close(read_model(tmp_path / "part")(examples[3:, 0]).image, synthesizer(examples[3:, 0]).image)


def test_a_shared_part_is_still_shared(model, tmp_path):
    model.using(VirtualViews(synthesis.PriorDeformation(model.prior), TemplateRecognizer())).save(tmp_path / "model")
    loaded = vvtorch.pretrained(tmp_path / "model")
    assert loaded.recognizer.synthesizer.prior is loaded.prior


def test_a_users_part_loads_only_if_the_caller_gives_its_class(saved):
    assert vvtorch.pretrained(saved, parts=[Thumbnail]).recognizer.settings() == {"pixels": 5}
    with pytest.raises(ModelError, match="'Thumbnail', which is no part of this vvtorch"):
        vvtorch.pretrained(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class": "collections.OrderedDict"}, "no part of this vvtorch"),
        ({"version": 99}, "version 99"),
        ({"settings": {"unheard_of": 1}}, "not a vvtorch model"),
        ({"id": "elsewhere"}, "not a vvtorch model"),
    ],
)
def test_a_manifest_that_this_version_cannot_follow_is_refused(saved, tmp_path, change, message):
    tensors, metadata = read_tensors(saved)
    entries = json.loads(metadata["manifest"])
    entries[0] |= change
    text = json.dumps(entries)
    write_tensors(tmp_path / "other", tensors, metadata | {"manifest": text, "sha256": digest(tensors, text)})
    with pytest.raises(ModelError, match=message):
        vvtorch.pretrained(tmp_path / "other", parts=[Thumbnail])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-999] + bytes([data[-999] ^ 1]) + data[-998:],
        lambda data: data.replace(b'pixels\\": 5', b'pixels\\": 7'),
        lambda data: b"\x80\x04 a pickle",
        lambda data: safetensors.torch.save({"weight": torch.ones(2)}),
    ],
)
def test_a_wrong_or_damaged_model_file_is_refused(saved, tmp_path, spoil):
    (tmp_path / "bad").write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(ModelError, match="bad: "):
        vvtorch.pretrained(tmp_path / "bad", parts=[Thumbnail])


def test_every_listed_part_exists_and_every_working_part_is_listed():
    listed = {getattr(importlib.import_module(home), name) for home, names in PARTS.items() for name in names}
    assert all(issubclass(kind, Part) for kind in listed)
    assert len({kind.__name__ for kind in listed}) == len(listed)
    for package in (vvtorch.nn, vvtorch.recognition, vvtorch.synthesis):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for kind in vars(importlib.import_module(found.name)).values():
                if isinstance(kind, type) and issubclass(kind, Part) and not kind.__subclasses__():
                    assert kind in listed


def test_a_fingerprint_follows_settings_versions_and_tensors(monkeypatch):
    plain = TemplateRecognizer().fingerprint()
    assert plain == TemplateRecognizer(evened=False).fingerprint() != TemplateRecognizer(evened=True).fingerprint()
    monkeypatch.setattr(TemplateRecognizer, "VERSION", TemplateRecognizer.VERSION + 1)
    assert TemplateRecognizer().fingerprint() != plain

    network = torch.nn.Conv2d(3, 2, 3)
    before = Embedding(network).fingerprint()
    network.stride = (2, 2)
    strided = Embedding(network).fingerprint()
    network.bias.data += 1
    assert len({before, strided, Embedding(network).fingerprint()}) == 3


def test_a_fingerprint_follows_a_users_code(monkeypatch):
    before = Thumbnail().fingerprint()
    assert Thumbnail().fingerprint() == before
    monkeypatch.setattr(Thumbnail, "describe", lambda self, faces: -self.pool(faces.image).flatten(1))
    assert Thumbnail().fingerprint() != before
