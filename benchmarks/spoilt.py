"""Spoilt copies of photos, as files that every contestant reads alike."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from vvtorch.data.points import read_points
from vvtorch.data.sets import Record
from vvtorch.experiments.conditions import spoil

KINDS = ("masked", "sunglasses", "blurred")


def spoilt_files(faces: Path, records: Sequence[Record], kind: str, cache: Path) -> list[Path]:
    """The photos under a condition, written to `cache` unless they are there.

    The set's `landmarks.npz` places the flaw, so that no contestant's finder has a say in it.
    """
    paths = [cache / kind / record.file for record in records]
    missing = {path: record.file for path, record in zip(paths, records, strict=True) if not path.is_file()}
    landmarks = read_points(faces / "landmarks.npz") if missing else {}
    for path, file in missing.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        spoil(Image.open(faces / file), landmarks[file].numpy(), kind, seed=file).save(draft, "JPEG", quality=95)
        draft.replace(path)
    return paths
