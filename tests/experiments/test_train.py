import copy
import json
import shutil
import subprocess

import pytest
import torch
from safetensors.torch import load_file
from torchvision.transforms.v2.functional import to_pil_image

import vvtorch
from tests.experiments import TWO_PROCESSES
from vvtorch.faces import Faces
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.recognizer.descriptor import matching_loss

SMALL = "data=own adapt=false device=cpu recognizer.steps=2 recognizer.batch=8 recognizer.lamps=100"
SMALL += " recognizer.widths=[16,16] recognizer.spoilt=0.1"


@pytest.fixture(scope="module")
def own(tmp_path_factory, draw):
    """Forty synthetic prototypes, listed as a European spreadsheet would save them."""
    folder, lines = tmp_path_factory.mktemp("own"), ["File;Person;Yaw;Pitch"]
    for yaw in (0, 25):
        for person, image in enumerate(draw(range(50, 90), yaw)):
            (folder / str(person)).mkdir(exist_ok=True)
            to_pil_image(image).save(folder / str(person) / f"at {yaw}.png")
            lines.append(f"{person}\\at {yaw}.png;Zoë {person};{yaw},0;0")
    (folder / "prototypes.csv").write_text("\r\n".join([*lines, ";;;"]), "utf-8-sig")
    return folder


def names(cli, roster, run):
    """What a run's model makes of the roster's turned people, having enrolled them from the front."""
    assert cli("enroll", run / "people.db", roster / "front", "--model", run / "model.safetensors").status == 0
    return cli("identify", run / "people.db", roster / "turned", "--json").lines


def test_a_folder_of_people_gives_a_model_that_names(cli, own, roster, tmp_path):
    assert cli("train", "data=folder", f"faces={own}", f"hydra.run.dir={tmp_path}").status == 0
    assert [line["name"] for line in names(cli, roster, tmp_path)] == [f"p{i}" for i in range(6)]


def test_a_few_prototypes_give_a_prior_of_their_own(cli, own, model, tmp_path):
    shutil.copytree(own, few := tmp_path / "few")
    heading, *lines = (own / "prototypes.csv").read_text("utf-8-sig").splitlines()
    (few / "prototypes.csv").write_text("\n".join([heading, *lines[:9], *lines[40:49]]), "utf-8")
    assert cli("train", "data=own", f"faces={few}", f"hydra.run.dir={tmp_path}").status == 0
    prior = vvtorch.pretrained(tmp_path / "model.safetensors").prior
    turned = torch.tensor([25.0, 0])
    assert 0 < (prior(turned) - model.prior(turned))[:, :2].norm(dim=1).mean() < 0.03


def test_a_broken_run_resumes_unless_its_photos_have_changed(cli, own, roster, tmp_path, monkeypatch):
    monkeypatch.setattr("vvtorch.calibration.predicting._STEPS", 5)  # No name is asked of these thresholds.
    shutil.copytree(own, photos := tmp_path / "photos")

    def train(name):
        tuning = "recognizer.tuning_steps=1", "recognizer.tuning_batch=4", "recognizer.always_tune=true"
        return cli("train", *SMALL.split(), *tuning, f"faces={photos}", f"hydra.run.dir={tmp_path / name}")

    def stop(self, name, tensors, save=Checkpoints.save):
        save(self, name, tensors)
        raise KeyboardInterrupt

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert train("whole").status == 0
    assert [line["candidates"][0]["name"] for line in names(cli, roster, whole)] == [f"p{i}" for i in range(6)]
    assert json.loads((whole / "validation.json").read_text())["error"].keys() == {"fitted", "tuned"}
    assert list((whole / "curves").iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", stop)
        assert train("broken").status == 130
    assert train("broken").status == 0
    first, second = (load_file(run / "model.safetensors") for run in (whole, broken))
    torch.testing.assert_close(first, second, atol=0, rtol=0)

    shutil.copy(roster / "front" / "p0.png", photos / "0" / "at 0.png")
    assert "other settings or photos" in train("broken").err


WORKER = """
import sys, torch
from pathlib import Path
from safetensors.torch import save_file
from vvtorch.training import workers
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.loop import Run, Schedule, train

class Fit(torch.nn.Linear):
    def forward(self, x):
        self.batch = x
        return {"error": (super().forward(x) - x.sum(1, keepdim=True)).square().mean()}

torch.manual_seed(workers.rank())  # The two start apart, and the loop has to bring them together.
folder, device, net = Path(sys.argv[1]), torch.device("cpu"), Fit(3, 1)
with workers.joined(device):
    run = Run(Checkpoints(folder / "checkpoints", ""), device)
    train("fit", net, lambda n: [torch.randn(n, 3)], Schedule(steps=200, batch=8, rate=50), run)
save_file(net.state_dict() | {"batch": net.batch}, folder / str(workers.rank()))
"""


def test_two_processes_share_each_batch_and_keep_one_set_of_weights(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    subprocess.run([*TWO_PROCESSES, tmp_path / "worker.py", tmp_path], check=True)
    first, second = (load_file(tmp_path / rank) for rank in "01")
    batches = first.pop("batch"), second.pop("batch")
    assert len(batches[0]) == len(batches[1]) == 4
    assert not torch.equal(*batches)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first["weight"], torch.ones(1, 3), atol=0.02, rtol=0)


def test_the_matching_loss_is_cross_entropy_both_ways():
    first, second = torch.nn.functional.normalize(torch.randn(2, 5, 8), dim=-1)
    logits, own = first @ second.T / 0.1, torch.arange(5)
    expected = sum(torch.nn.functional.cross_entropy(table, own, reduction="none") for table in (logits, logits.T))
    torch.testing.assert_close(matching_loss(first, second, temperature=0.1), expected / 2)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("file,person\na.jpg,ada", "its first line names no column 'yaw'"),
        ("file,person,yaw,pitch\na.jpg,ada,−30°,up", "line 2: pitch is 'up'; expected degrees"),
        ("file,person,yaw,pitch\na.jpg,ada,0,0\nTotal,,0,0", "line 3: it gives no person"),
        ("file,person,yaw,pitch\na.jpg,ada,0,0", "1 people; expected at least 9"),
        ("file,person,yaw,pitch\n" + "".join(f"{i}.jpg,p{i},0,0\n" for i in range(9)), "p0 lacks a second view"),
    ],
)
def test_a_wrong_table_is_explained(cli, tmp_path, table, words):
    (tmp_path / "prototypes.csv").write_text(table, "utf-8")
    assert words in cli("train", "data=own", f"faces={tmp_path}", f"hydra.run.dir={tmp_path}").err


def test_the_identity_loss_reaches_every_trainable_stage(model, draw):
    recognizer = copy.deepcopy(model.recognizer)
    faces = Faces.cat([model.faces(draw(range(4), yaw, pitch), 144, 1.7) for yaw, pitch in ((30, 10), (-20, -10))])
    matching_loss(*recognizer.describe(faces).chunk(2), temperature=1).sum().backward()
    for name, parameter in recognizer.named_parameters():
        assert 0 < parameter.grad.abs().sum() < torch.inf, name
