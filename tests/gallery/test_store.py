"""The file alone, with made-up crops and vectors: names, replacement, damage, locks and formats."""

import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from vvtorch.errors import GalleryError
from vvtorch.gallery import locks
from vvtorch.gallery.database import sqlite_uri
from vvtorch.gallery.store import Portrait, Store

FORMATS = Path(__file__).parent / "formats"
FORK = multiprocessing.get_context("fork")


def entry(name, content=b"", source=b"", size=40, **more):
    crop = (content or name.encode()).ljust(size, b".")
    return Portrait(name, content or name.encode(), source, [0, 0, 1, 0], crop, **more), b"vector of " + crop[:8]


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "people.db")
    store.add([entry("ada"), entry("bob"), entry("cy")], "model")
    return store


def execute(path, *statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(*statement).fetchall()


def in_child(work):
    process = FORK.Process(target=lambda: sys.exit(not work()))
    process.start()
    process.join(20)
    process.kill()
    return process.exitcode


@pytest.mark.parametrize("spelling", ["o'neil zoë", "O’Neil\xa0Zoë", "\ufeffO'Neil  Zoe\u0308", "Ｏ'Neil Zoë\u200e"])
def test_spellings_are_one_name(store, spelling):
    store.add([entry("O'Neil Zoë")], "model")
    assert store.add([entry(spelling, b"other")], "model")[0][:2] == ("O'Neil Zoë", "added")
    assert store.add([entry("O'Neil Zoe")], "model")[0].status == "enrolled"
    assert store.remove(spelling) == 2


def test_a_changed_file_replaces_only_what_it_gave_that_person(store):
    def add(name, content, **more):
        return store.add([entry(name, content, b"/ada.jpg", **more)], "model")[0].status

    assert [add("ada", b"wrong"), add("ada", b"wrong"), add("bob", b"right")] == ["added", "unchanged", "added"]
    assert [origin.digest for origin in store.origins("ada")] == [b"ada", b"wrong"]
    assert [add("ada", b"right"), add("ada", b"right", page=2)] == ["replaced", "added"]
    assert [origin[1::2] for origin in store.origins("ada")] == [(b"ada", 1), (b"right", 1), (b"right", 2)]
    assert add("ada", b"ada") == "replaced"  # Now a copy of her first photo.
    assert store.people() == {"ada": 1, "bob": 2, "cy": 1}


def test_rename_merges_only_when_asked_and_keeps_the_vectors(store):
    with pytest.raises(GalleryError, match="'BOB' is enrolled already"):
        store.rename("ada", "BOB")
    assert store.rename("cy", "Cy") == 1
    assert store.rename("ada", "Bob", merge=True) == 2
    assert store.people() == Store(store.path).people() == {"Bob": 2, "Cy": 1}
    vectors = [(name, vector[10:13]) for _, name, vector in store.features(sorted(store.ids()), "model")]
    assert vectors == [("Cy", b"cy."), ("Bob", b"ada"), ("Bob", b"bob")]
    assert all(store.portraits(list(store.ids())).values())


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
def test_a_replaced_file_is_noticed_even_with_the_same_ids(store, tmp_path, put):
    Store(tmp_path / "other.db").add([entry("dan"), entry("eve"), entry("fi")], "model")
    generation, _ = store.version()
    put(tmp_path / "other.db", store.path)
    assert list(store.people()) == ["dan", "eve", "fi"]
    assert store.version()[0] != generation


def test_another_writer_does_not_make_an_open_gallery_start_again(store):
    before = store.version()
    Store(store.path).add([entry("dan")], "model")
    after = store.version()
    assert after != before and after[0] == before[0]


@pytest.mark.parametrize("bit", range(8))
@pytest.mark.parametrize("by", ["its old name", "its listed name"])
def test_a_damaged_name_can_be_removed(store, bit, by):
    data = bytearray(store.path.read_bytes())
    data[data.index(b"adaada")] ^= 1 << bit
    store.path.write_bytes(data)
    (listed,) = store.people().keys() - {"bob", "cy"}
    assert store.portraits([1]) == {1: None}
    assert store.remove("ada" if by == "its old name" else listed) == 1
    assert list(store.people()) == ["bob", "cy"]


def test_a_damaged_index_of_format_1_hides_nobody(tmp_path):
    path = Path(shutil.copy(FORMATS / "1.db", tmp_path))
    ((root,),) = execute(path, "SELECT rootpage FROM sqlite_schema WHERE name = 'photos_by_bucket'")
    data = bytearray(path.read_bytes())
    data[root * 2048 - 7] ^= 64
    path.write_bytes(data)
    assert execute(path, "PRAGMA integrity_check") != [("ok",)]
    assert Store(path).ids() == {photo for (photo,) in execute(FORMATS / "1.db", "SELECT id FROM photos")}


def test_a_flipped_bit_gives_an_error_or_the_truth(store, tmp_path):
    whole, truth = (
        store.path.read_bytes(),
        {b"vector of " + name.encode().ljust(8, b"."): name for name in store.people()},
    )
    schema = whole.index(b"CREATE TABLE photos")
    flips = [(place, 7) for place in range(schema, schema + 20)]
    flips += [(place, random.randrange(8)) for place in random.sample([i for i, b in enumerate(whole) if b], 300)]
    for number, (place, bit) in enumerate(flips):
        data = bytearray(whole)
        data[place] ^= 1 << bit
        (path := tmp_path / f"{number}.db").write_bytes(data)
        try:
            with closing(Store(path)) as damaged:
                features = damaged.features(sorted(damaged.ids()), "model")
                assert damaged.portraits(sorted(damaged.ids())).keys() == damaged.ids()
                assert sum(damaged.people().values()) == len(features)
        except GalleryError:
            continue
        assert all(vector is None or truth[vector] == name for _, name, vector in features), (place, bit)


def test_a_kill_during_the_first_enrolment_leaves_a_gallery(tmp_path):
    def entries():
        yield from (entry(str(number), size=20_000) for number in range(200))
        os.kill(os.getpid(), signal.SIGKILL)

    def as_format_1_did():
        db = sqlite3.connect(tmp_path / "old.db", isolation_level=None)
        db.executescript("PRAGMA cache_size = 8; BEGIN; CREATE TABLE photos (crop)")
        db.executemany("INSERT INTO photos VALUES (?)", ((portrait.crop,) for portrait, _ in entries()))

    assert in_child(lambda: Store(tmp_path / "new.db").add(entries(), "model")) == -signal.SIGKILL
    assert in_child(as_format_1_did) == -signal.SIGKILL
    for path in (tmp_path / "new.db", tmp_path / "old.db"):
        assert path.stat().st_size > 1_000_000
        Store(path).add([entry("ada")], "model")
        assert Store(path).people() == {"ada": 1}


def test_a_fork_waits_for_another_threads_write(store):
    inside = threading.Event()

    def slowly():
        yield entry("dan")
        inside.set()
        time.sleep(0.1)

    thread = threading.Thread(target=store.add, args=(slowly(), "model"))
    thread.start()
    inside.wait()
    assert in_child(lambda: store.remove("dan") == store.remove("ada") == 1) == 0
    thread.join()
    assert list(store.people()) == ["bob", "cy"]


def test_a_child_gets_a_lock_that_is_never_released_in_time(monkeypatch):
    monkeypatch.setattr(locks, "_PATIENCE", 0.01)
    lock = locks.Lock()
    thread = threading.Thread(target=lock.__enter__)
    thread.start()
    thread.join()
    assert in_child(lambda: lock.__enter__() or lock.torn) == 0


def test_ctrl_c_ends_the_wait_for_a_lock(store):
    with closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            with pytest.raises(KeyboardInterrupt) as caught:
                store.remove("ada")
        finally:
            signal.signal(signal.SIGALRM, before)
    assert "locked for two minutes" not in str(caught.value.__context__)
    assert store.remove("ada") == 1


def test_writes_reach_the_drive_on_macos(store):
    with store.transaction() as db:
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)


def test_a_unc_path_makes_a_uri_with_no_host(store):
    assert sqlite_uri(PureWindowsPath(r"\\nas\photos\a b.db")) == "file:////nas/photos/a%20b.db"
    assert sqlite_uri(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"
    with closing(sqlite3.connect(sqlite_uri(PurePosixPath(f"/{store.path}")), uri=True)) as db:
        assert db.execute("SELECT count(*) FROM photos").fetchone() == (3,)


def test_format_1_is_read_as_it_is_and_upgraded_by_the_first_write(tmp_path):
    store = Store(shutil.copy(FORMATS / "1.db", tmp_path))
    portraits = store.portraits(sorted(store.ids()))
    assert len(portraits) == 3 and all(portraits.values()) and store.setting("model") is None
    assert store.path.read_bytes() == (FORMATS / "1.db").read_bytes()
    store.remember("model", {"source": "mine"})
    assert execute(store.path, "PRAGMA user_version") == [(2,)]
    assert execute(store.path, "PRAGMA integrity_check") == [("ok",)]
    reopened = Store(store.path)
    assert (reopened.portraits(sorted(portraits)), reopened.setting("model")) == (portraits, {"source": "mine"})
