import csv
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import hydra
import pytest
import torch

from tests.experiments import TWO_PROCESSES
from vvtorch.data.sets import Record
from vvtorch.experiments.launch import CONF
from vvtorch.experiments.metrics import Outcome

TORCHRUN = [*TWO_PROCESSES, "-m", "vvtorch", "eval", "device=cpu"]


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
    assert rows["one_view"]["rank1"] < 0.45 < 0.6 < rows["parallel_combination"]["rank1"] < rows["real_views"]["rank1"]
    assert rows["vvtorch"]["rank1"] >= 0.987
    judged = rows["parallel_combination"]["synthesis"]
    assert judged["landmark_error"] < judged["unwarped_landmark_error"]
    assert judged["correlation"] > judged["unwarped_correlation"]
    lines = [line for line in probes(tmp_path) if line["name"] == "real_views"]
    assert sum(line["person"] == line["predicted"] for line in lines) == round(105 * rows["real_views"]["rank1"])
    assert (tmp_path / "plots" / "pointing-grid-parallel_combination-views.png").is_file()


def test_the_1998_paper(evaluate):
    rows = evaluate("experiment=duvdevani_bar_1998", "only=[improved]")
    assert (rows["improved"]["probes"], rows["improved_with_enrolled"]["probes"]) == (1800, 2160)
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
        ("protocols=[orl] synthesis=parallel", "orl: it has no prototypes"),
        ("protocols=[orl] recognizer._target_=mine.Recognizer", "must be on PYTHONPATH"),
    ],
)
def test_parts_that_cannot_run_are_explained(cli, faces, tmp_path, overrides, words):
    (line,) = cli("eval", f"faces={faces}", f"hydra.run.dir={tmp_path}", *overrides.split()).err.splitlines()
    assert words in line


def test_paths_are_from_where_the_command_was_given(evaluate, faces, monkeypatch):
    monkeypatch.chdir(faces.parent)
    assert evaluate("data=pointing", f"faces={faces.name}", "hydra.job.chdir=true")["vvtorch"]["probes"] == 105


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_sweeps_run_on_hydras_launchers(cli, faces, tmp_path, launcher):
    sweep = [
        "data=pointing",
        "recognizer=default,single_rbf",
        f"hydra/launcher={launcher}",
        f"hydra.sweep.dir={tmp_path}",
    ]
    assert cli("eval", "--multirun", f"faces={faces}", *sweep).status == 0
    rows = [json.loads((tmp_path / job / "results.json").read_text())["rows"][0] for job in "01"]
    assert [row["name"] for row in rows] == ["vvtorch", "single_rbf"]


def test_two_processes_score_as_one_does(evaluate, faces, tmp_path):
    overrides = [f"faces={faces}", "data=pointing", "conditions=[rolled]"]
    assert evaluate(*overrides[1:])["vvtorch"]["probes"] % 2 == 1
    subprocess.run([*TORCHRUN, *overrides, f"hydra.run.dir={tmp_path / 'two'}"], check=True)
    for one, two in zip(probes(tmp_path), probes(tmp_path / "two"), strict=True):
        assert float(one.pop("score")) == pytest.approx(float(two.pop("score")), abs=1e-3)
        assert one == two


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers in /proc")
def test_a_dead_worker_ends_the_run_with_no_results(faces, tmp_path):
    command = [*TORCHRUN, f"faces={faces}", f"hydra.run.dir={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not (tmp_path / "plots").exists():
            time.sleep(0.05)
        os.kill(int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()[-1]), 9)
        assert run.wait() != 0
    assert not list(tmp_path.glob("results.json*"))
