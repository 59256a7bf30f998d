import csv
import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import hydra
import pytest
import torch

from tests.experiments import TWO_PROCESSES
from vvtorch import Gallery
from vvtorch.data import folds
from vvtorch.data.folds import Pair
from vvtorch.data.sets import Record
from vvtorch.experiments.launch import CONF
from vvtorch.experiments.metrics import Outcome, Verification

TORCHRUN = [*TWO_PROCESSES, "-m", "vvtorch"]


@pytest.fixture
def evaluate(cli, faces, tmp_path):
    def run(*overrides):
        done = cli("eval", f"faces={faces}", f"hydra.run.dir={tmp_path}", *overrides)
        assert done.status == 0, done.err
        return {row["name"]: row for row in json.loads((tmp_path / "results.json").read_text())["rows"]}

    return run


def probes(folder):
    with (folder / "probes.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_1995_paper(evaluate, tmp_path):
    names = "only=[one_view,parallel_combination,real_views,vvtorch]"
    rows = evaluate("experiment=beymer_poggio_1995", "protocols=[pointing-grid]", names)
    assert rows["one_view"]["rank1"] < 0.4 < 0.55 < rows["parallel_combination"]["rank1"] < rows["real_views"]["rank1"]
    assert rows["vvtorch"]["rank1"] >= 0.987
    judged = rows["parallel_combination"]["synthesis"]
    assert judged["landmark_error"] < judged["unwarped_landmark_error"]
    assert judged["correlation"] > judged["unwarped_correlation"]
    lines = [line for line in probes(tmp_path) if line["name"] == "real_views"]
    assert sum(line["person"] == line["predicted"] for line in lines) == round(105 * rows["real_views"]["rank1"])
    assert (tmp_path / "plots" / "pointing-grid-parallel_combination-views.png").is_file()


def test_the_1998_paper(evaluate, monkeypatch):
    monkeypatch.setattr("vvtorch.data.protocols._DRAWS_OF_18", 4)
    rows = evaluate("experiment=duvdevani_bar_1998", "only=[improved]")
    assert (rows["improved"]["probes"], rows["improved_with_enrolled"]["probes"]) == (4 * 90, 4 * 108)
    assert rows["improved"]["rank1"] >= 0.95
    assert rows["improved_3way"]["rank1"] >= 0.99


def test_three_way_accuracy_equals_a_count_over_all_triplets():
    people = [Record("", "", str(person), prototype=False) for person in range(7)]
    scores = torch.randn(7, 7) + torch.eye(7)
    trials = [(own, triplet) for triplet in itertools.combinations(range(7), 3) for own in triplet]
    right = sum(max(triplet, key=lambda rival: scores[own, rival]) == own for own, triplet in trials) / len(trials)
    assert Outcome("", "", people, [people] * 7, scores, ways=3).summary()["rank1"] == pytest.approx(right)


@pytest.mark.parametrize("group", ["correspondence", "synthesis", "recognizer"])
def test_every_config_makes_its_part(group, tmp_path):
    options = {path.stem for path in (CONF / group).iterdir()} - {"none", "placed"}
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        for option in options:
            part = hydra.utils.instantiate(hydra.compose("eval", [f"{group}={option}"])[group], _convert_="all")
            assert isinstance(part, torch.nn.Module)


@pytest.mark.parametrize(
    ("override", "status", "words"),
    [
        ("protocol=[orl]", 2, "protocol"),
        ("recognizer=tempaltes", 2, "templates"),
        ("protocols=[paris]", 1, "no protocol is called 'paris'"),
        ("experiment=shipped", 2, "is for `vvtorch train`"),
        ("faces=/no/such", 1, "no such folder"),
        ("ways=abc", 2, "ways: Value 'abc'"),
        ("seed=abc", 2, "seed is 'abc'"),
        ("only=[José]", 2, "needs quotes"),
    ],
)
def test_a_mistake_gets_a_short_message(cli, tmp_path, override, status, words):
    done = cli("eval", f"faces={tmp_path}", f"hydra.run.dir={tmp_path}", override)
    assert done.status == status
    (line,) = done.err.splitlines()
    assert words in line


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("data=pointing synthesis=parallel prototype=8", "prototype is 8; pointing-grid has 8"),
        ("data=london synthesis=parallel correspondence=placed", "needs points=FILE"),
        ("protocols=[london,orl] synthesis=mirror recognizer=eyes_only", "orl: it has no prototypes"),
        ("protocols=[london,orl] real_views=true", "orl: its photos have no pose labels"),
        ("protocols=[london,orl] ways=50", "ways is 50; expected from 2 to the 40 people of orl"),
        ("protocols=[orl] conditions=[clean,wet]", "expected some of clean, rolled"),
        ("data=london recognizer=viewspace recognizer.width=wide", "width is 'wide'; expected a number"),
        ("protocols=[orl] recognizer._target_=mine.Recognizer", "must be on PYTHONPATH"),
    ],
)
def test_what_cannot_run_is_explained_before_any_photo_is_read(cli, faces, tmp_path, monkeypatch, overrides, words):
    monkeypatch.delattr("vvtorch.pipeline.run")
    (line,) = cli("eval", f"faces={faces}", f"hydra.run.dir={tmp_path}", *overrides.split()).err.splitlines()
    assert words in line


def test_a_run_folder_that_cannot_be_written_is_named(cli, tmp_path):
    (tmp_path / "run" / "vvtorch.log").mkdir(parents=True)
    (tmp_path / "file").touch()
    for folder in (tmp_path / "run", tmp_path / "file" / "run"):
        done = cli("eval", f"faces={tmp_path}", f"hydra.run.dir={folder}")
        (line,) = done.err.splitlines()
        assert done.status == 1
        assert str(folder) in line


@pytest.fixture(scope="module")
def people(roster, tmp_path_factory):
    """A folder for each of six people, with a front and a turned photo."""
    root = tmp_path_factory.mktemp("people") / "Fotos_José (1)"
    for number, view in enumerate(("front", "turned")):
        for photo in (roster / view).iterdir():
            (root / photo.stem).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, root / photo.stem / f"{number}.png")
    return root


@pytest.fixture
def on_folder(people, tmp_path):
    return ["eval", "data=folder", f"faces={people}", "plots=false", f"hydra.run.dir={tmp_path}"]


def rows_in(folder):
    return json.loads((folder / "results.json").read_text())["rows"]


def test_a_folder_of_people_is_scored_as_a_gallery_would(cli, model, people, tmp_path, monkeypatch):
    """Its path is from where the command was given, and has signs that Hydra's grammar refuses."""
    folder = shutil.copytree(people, tmp_path / people.name)
    (folder / "p0" / "2.png").write_bytes(b"damaged")
    monkeypatch.chdir(tmp_path)
    assert cli("eval", "data=folder", f"faces={folder.name}", "hydra.run.dir=run", "hydra.job.chdir=true").status == 0
    closed, strangers = rows_in(tmp_path / "run")
    assert (closed["protocol"], closed["probes"], closed["unanswered"]) == ("folder", 7, 1)

    with Gallery(tmp_path / "people.db", model) as gallery:
        gallery.enroll_many((person.name, person / "0.png") for person in folder.iterdir())
        answers = {person.name: gallery.identify(person / "1.png")[0] for person in folder.iterdir()}
    assert closed["named_right"] == pytest.approx(sum(face.name == name for name, face in answers.items()) / 7)
    for line in probes(tmp_path / "run"):
        if line["protocol"] == "folder" and line["score"]:
            assert float(line["score"]) == pytest.approx(answers[line["person"]].score, abs=0.01)
    assert "strangers_named" in strangers
    assert (tmp_path / "run" / "plots" / "folder.png").is_file()


def test_each_fold_of_pairs_is_judged_at_the_threshold_of_the_other():
    """Either fold alone can be split perfectly, but the second scores higher. A lost face is judged different."""
    scores = {8: ([3.0, 4.0], [0.0, 1.0]), 9: ([5.0, -math.inf], [2.5, 1.5])}
    pairs = [Pair("", "", same, fold) for fold in scores for same in (True, True, False, False)]
    result = Verification("", "", pairs, torch.tensor([[*same, *other] for same, other in scores.values()]).flatten())
    # The thresholds are 3.75 for fold 8 and 2 for fold 9.
    assert result.judged_same().tolist() == [False, True, False, False, True, False, True, False]
    assert result.figures() == {"accuracy": 5 / 8, "roc_area": 12 / 16, "accepted_at_1_percent": 3 / 4}


def test_pairs_are_scored_and_drawn(evaluate, tmp_path, monkeypatch):
    read = folds.cfp_pairs
    monkeypatch.setattr("vvtorch.data.protocols.cfp_pairs", lambda *arguments: read(*arguments)[::35])
    row = evaluate("protocols=cfp-pairs-ff")["vvtorch"]
    with (tmp_path / "pairs.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert len(lines) == row["pairs"] == 40
    assert sum(line["same"] == line["judged_same"] for line in lines) / 40 == row["accuracy"] > 0.7
    assert (tmp_path / "plots" / "cfp-pairs-ff.png").is_file()


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_sweeps_run_on_hydras_launchers(cli, on_folder, tmp_path, launcher):
    sweep = ["recognizer=default,single_rbf", f"hydra/launcher={launcher}", f"hydra.sweep.dir={tmp_path}"]
    assert cli(*on_folder, *sweep, "--multirun").status == 0
    assert [rows_in(tmp_path / job)[0]["name"] for job in "01"] == ["vvtorch", "single_rbf"]


def test_two_processes_score_as_one_does(cli, on_folder, tmp_path):
    command = [*on_folder, "conditions=[rolled]", "with_enrolled=true", "device=cpu"]
    assert cli(*command).status == 0
    assert rows_in(tmp_path)[-1]["probes"] % 2 == 1
    subprocess.run([*TORCHRUN, *command, f"hydra.run.dir={tmp_path / 'two'}"], check=True)
    for one, two in zip(probes(tmp_path), probes(tmp_path / "two"), strict=True):
        assert float(one.pop("score")) == pytest.approx(float(two.pop("score")), abs=1e-3)
        assert one == two


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers in /proc")
def test_a_dead_worker_ends_the_run_with_no_results(faces, tmp_path):
    command = [*TORCHRUN, "eval", "data=london", "device=cpu", f"faces={faces}", f"hydra.run.dir={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not (tmp_path / "plots").exists():
            time.sleep(0.05)
        os.kill(int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()[-1]), 9)
        assert run.wait() != 0
    assert not list(tmp_path.glob("results.json*"))
