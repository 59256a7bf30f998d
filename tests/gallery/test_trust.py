"""Real processes and real files: kills, full disks, races and erasure."""

import copy
import json
import multiprocessing
import os
import random
import re
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
import torch
from torchvision.transforms.v2.functional import to_pil_image

from vvtorch.cli import main
from vvtorch.data import batches
from vvtorch.gallery import cache
from vvtorch.gallery.store import Portrait, Store

PEOPLE = 24


def command(arguments, log, file_limit):
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    batches._SMALLEST, cache._REBUILD = 4_000_000, 2  # Many transactions, so that kills land in some.
    sys.stdout = sys.stderr = log.open("w", buffering=1)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    sys.exit(main([*arguments, "--device", "cpu"]))


@pytest.fixture
def start(tmp_path):
    """Start a command in a new process that has torch imported already. Its output goes to `process.log`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["vvtorch.cli.identify", "vvtorch.cli.enroll", "pytest", "torchvision"])

    def start(*arguments, file_limit=None):
        log = tmp_path / f"{random.getrandbits(64)}.log"
        log.touch()
        process = context.Process(target=command, args=(list(map(str, arguments)), log, file_limit))
        process.start()
        process.log = log
        return process

    return start


@pytest.fixture(scope="module")
def crowd(tmp_path_factory, draw):
    folder = tmp_path_factory.mktemp("crowd")
    for person, image in enumerate(draw(range(PEOPLE))):
        to_pil_image(image).save(folder / f"{person:02}.jpg")
    return folder


def wait_until(ready, process):
    while process.is_alive() and not ready():
        time.sleep(0.0002)


def whole_people(path):
    """Who is in a gallery, after checking that every one of them is whole."""
    store = Store(path)
    people = store.people()
    assert all(store.portraits(list(store.ids())).values())
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not people or db.execute("SELECT count(*) FROM features").fetchone() == (sum(people.values()),)
    return people


def test_enrolment_survives_20_kills(start, crowd, tmp_path, cli):
    for trial in range(20):
        path = tmp_path / f"{trial // 5}.db"
        process = start("enroll", path, *random.sample(sorted(crowd.iterdir()), PEOPLE))
        # Half of the kills fall anywhere in the work, and half just after a transaction has begun to write.
        if trial % 2:
            wait_until(lambda: process.log.stat().st_size, process)  # noqa: B023
            time.sleep(random.uniform(0, 0.06))
        else:
            wait_until(path.with_suffix(".db-journal").exists, process)
            time.sleep(random.uniform(0, 0.003))
        process.kill()
        process.join()
        reported = set(re.findall(r": enrolled (\d\d)", process.log.read_text()))
        assert reported <= whole_people(path).keys()
    assert cli("enroll", path, crowd).status == 0
    assert whole_people(path) == {f"{person:02}": 1 for person in range(PEOPLE)}


def test_ctrl_c_exits_cleanly(start, crowd, tmp_path):
    process = start("enroll", tmp_path / "people.db", *[crowd] * 20)
    wait_until(lambda: process.log.stat().st_size, process)
    os.kill(process.pid, signal.SIGINT)
    process.join()
    assert (process.exitcode, process.log.read_text().splitlines()[-1]) == (130, "vvtorch: interrupted")
    assert whole_people(tmp_path / "people.db")


def test_a_rebuild_survives_kills(start, crowd, tmp_path, cli, model):
    path, other = tmp_path / "people.db", copy.deepcopy(model)
    other.recognizer.gabor.weight.data.neg_()
    other.save(tmp_path / "model")
    cli("enroll", path, crowd, "--model", tmp_path / "model")
    Store(path).remember("model", None)  # As when the shipped model changes.
    for _ in range(4):
        process = start("identify", path, crowd)
        wait_until(path.with_suffix(".db-journal").exists, process)
        time.sleep(random.uniform(0, 0.03))
        process.kill()
        process.join()
        assert len(whole_people(path)) == PEOPLE
    assert [line["name"] for line in cli("identify", path, crowd, "--json").lines] == list(whole_people(path))


def test_four_processes_enrol_while_others_identify(start, crowd, tmp_path):
    path, photos = tmp_path / "people.db", sorted(crowd.iterdir())
    writers = [start("enroll", path, photos[0], *photos[first::4]) for first in range(4)]
    wait_until(lambda: writers[0].log.stat().st_size, writers[0])
    readers = [start("identify", path, *photos[:1] * 20, "--json") for _ in range(2)]
    for process in writers + readers:
        process.join()
        assert process.exitcode == 0, process.log.read_text()
    assert {json.loads(line)["name"] for reader in readers for line in reader.log.read_text().splitlines()} == {"00"}
    assert whole_people(path) == {photo.stem: 1 for photo in photos}


def test_a_full_disk_leaves_the_gallery_as_it_was(start, crowd, tmp_path, cli):
    cli("enroll", path := tmp_path / "people.db", crowd / "00.jpg")
    before = path.read_bytes()
    process = start("enroll", path, crowd / "01.jpg", file_limit=len(before) + 5000)
    process.join()
    assert process.exitcode == 1
    assert "full" in process.log.read_text().rpartition("people.db")[2]
    assert (whole_people(path), path.read_bytes()) == ({"00": 1}, before)


def test_a_read_only_gallery_identifies_and_refuses_to_enrol(crowd, tmp_path, cli):
    cli("enroll", path := tmp_path / "people.db", crowd / "00.jpg")
    before = path.read_bytes()
    path.chmod(0o400)
    tmp_path.chmod(0o500)
    python = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0) + [sys.executable, "-m", "vvtorch"]
    enrol = subprocess.run([*python, "enroll", path, crowd / "01.jpg"], capture_output=True, text=True)
    assert (enrol.returncode, enrol.stderr) == (1, f"vvtorch: {path}: the gallery or its folder is read-only\n")
    assert json.loads(subprocess.check_output([*python, "identify", path, crowd / "00.jpg", "--json"]))["name"] == "00"
    assert path.read_bytes() == before


def test_remove_leaves_no_byte_behind(tmp_path):
    store, present, gone = Store(tmp_path / "people.db"), {}, []
    for _ in range(12):
        for _ in range(25):
            name, digest, source = random.randbytes(8).hex(), random.randbytes(32), random.randbytes(40)
            crop, vector = random.randbytes(random.randint(3000, 12000)), random.randbytes(11644)
            present[name] = Portrait(name, digest, source, [1.0] * 4, crop), vector
        store.add(present.values(), "model")
        for name in random.sample(sorted(present), 15):
            store.remove(name)
            gone.append(present.pop(name))
    assert list(tmp_path.iterdir()) == [store.path]
    data = store.path.read_bytes()

    def found(portrait, vector):
        parts = [portrait.name.encode(), portrait.digest, portrait.source, portrait.crop, vector]
        return [
            part[start : start + 8] in data
            for part in parts
            for start in (*range(0, len(part) - 8, 1900), len(part) - 8)
        ]

    assert all(any(found(*entry)) for entry in list(present.values())[:5])
    assert not any(any(found(*entry)) for entry in gone)
