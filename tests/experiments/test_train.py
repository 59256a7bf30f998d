import copy
import json
import subprocess

import pytest
import torch
from safetensors.torch import load_file
from torchvision.transforms.v2.functional import to_pil_image

from tests.experiments import TWO_PROCESSES
from vvtorch.faces import Faces
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.tuning import identity_loss, stages

SMALL = "data=own device=cpu sittings=64 lamps=100 drawn_backgrounds=8 descriptor.trial_steps=2 descriptor.steps=2"
SMALL += " descriptor.batch=8 tuning.steps=4 tuning.every=2 tuning.batch=4"


@pytest.fixture(scope="module")
def own(tmp_path_factory, draw):
    """Nine synthetic prototypes, listed as a European spreadsheet would save them."""
    folder, lines = tmp_path_factory.mktemp("own"), ["File;Person;Yaw;Pitch"]
    for yaw in (0, 25, -25):
        for person, image in enumerate(draw(range(50, 59), yaw)):
            to_pil_image(image).save(folder / f"{person} at {yaw}.png")
            lines.append(f"{person} at {yaw}.png;Zoë {person};{yaw},0;0")
    (folder / "prototypes.csv").write_text("\r\n".join([*lines, ";;;"]), "utf-8-sig")
    return folder


def test_own_prototypes_train_a_model_that_enrols_and_a_broken_run_resumes(cli, own, roster, tmp_path, monkeypatch):
    def train(name, *more):
        return cli("train", *SMALL.split(), f"faces={own}", f"hydra.run.dir={tmp_path / name}", *more)

    finder = ["finder.train=true", "finder.detector.steps=2", "finder.landmarker.steps=2", "finder.landmarker.batch=8"]
    assert train("finder", *finder, "descriptor.steps=0", "tuning.steps=0").status == 0
    assert train("whole").status == 0
    options = ["--model", tmp_path / "whole" / "model.safetensors"]
    assert cli("enroll", tmp_path / "people.db", roster / "front", *options).status == 0
    lines = cli("identify", tmp_path / "people.db", roster / "turned", "--json", *options).lines
    assert [line["candidates"][0]["name"] for line in lines] == [f"p{i}" for i in range(6)]

    def stop_in_tuning(self, name, tensors, save=Checkpoints.save):
        save(self, name, tensors)
        if name == "trial_tuned":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", stop_in_tuning)
        assert train("broken").status == 130
    assert "other settings" in train("broken", "seed=1").err
    assert train("broken").status == 0
    whole, resumed = (tmp_path / name for name in ("whole", "broken"))
    for file in ("checkpoints/trial_tuned.safetensors", "model.safetensors"):
        first, second = (load_file(run / file) for run in (whole, resumed))
        torch.testing.assert_close(first, second, atol=0, rtol=0, equal_nan=True)
    assert len(json.loads((resumed / "validation.json").read_text())["error"]) == 3


WORKER = """
import sys
from safetensors.torch import save_file
from vvtorch.cli import main
from vvtorch.training import tuning, workers

def spy(recognizer, halves, peers, loss=tuning.identity_loss, folder=sys.argv[1]):
    state = {key: value.contiguous() for key, value in recognizer.state_dict().items()}
    save_file(state | {"batch": halves.texture.detach().contiguous()}, f"{folder}/{workers.rank()}")
    return loss(recognizer, halves, peers)

tuning.identity_loss = spy
sys.exit(main(sys.argv[2:]))
"""


def test_two_processes_share_each_batch_and_keep_one_set_of_weights(own, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    overrides = [*SMALL.split(), "descriptor.steps=0", f"faces={own}", f"hydra.run.dir={tmp_path / 'run'}"]
    subprocess.run([*TWO_PROCESSES, tmp_path / "worker.py", tmp_path, "train", *overrides], check=True)
    first, second = (load_file(tmp_path / rank) for rank in "01")
    batches = first.pop("batch"), second.pop("batch")
    assert len(batches[0]) == len(batches[1]) == 4  # Two of the four people each, in two sittings.
    assert not torch.equal(*batches)
    assert first["emphasis"].any()
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert (tmp_path / "run" / "model.safetensors").is_file()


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
    identity_loss(recognizer, recognizer.halves(faces), torch.ones(4, 4, dtype=torch.bool)).backward()
    for stage, (parameters, _) in stages(recognizer).items():
        assert all(0 < parameter.grad.abs().sum() < torch.inf for parameter in parameters), stage
