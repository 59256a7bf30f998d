"""A gallery's note of its model, so that the model is given once."""

import os
from pathlib import Path
from typing import NamedTuple

from vvtorch import hub
from vvtorch.errors import GalleryError, ModelError
from vvtorch.gallery.store import Store, file_digest
from vvtorch.loading import Source, load_model, locate
from vvtorch.model import SHIPPED, Model

DEFAULT = "default"
"""Stands for the model that ships, which a gallery keeps no note of."""

_KEY = "model"


class Note(NamedTuple):
    """Where a model came from."""

    source: str
    """An absolute path, or a name on the hub."""
    input: str | None
    sha256: str


def load_for(store: Store, source: Source, input: str | None) -> tuple[Model, Note | None]:
    """Load the model that is given or, with none, the one that a gallery was last given.

    Returns:
        The model, and what to `remember` of it.

    Raises:
        ModelError: The model cannot be loaded, or the remembered file has moved or changed.
    """
    if source is None and store.exists() and (note := _recall(store)):
        _expect_unchanged(store.path, note)
        note = note._replace(input=input or note.input)
        return load_model(note.source, note.input), note
    if source in (None, DEFAULT) or Path(source or "").resolve() == SHIPPED.resolve():
        return load_model(None, input), None
    model, file = load_model(source, input), locate(source)
    on_hub = isinstance(source, str) and (source in hub.NAMED or source.startswith(hub.SCHEME))
    # Links are left as they are, as one's suffix says what kind of file it leads to.
    return model, Note(str(source) if on_hub else os.path.abspath(file), input, file_digest(file).hex())  # noqa: PTH100


def remember(store: Store, note: Note | None) -> None:
    """Keep a note in a gallery. A gallery that has it already is not written to."""
    wanted = note._asdict() if note else None
    try:
        if store.setting(_KEY) == wanted:
            return
    except GalleryError:
        pass  # A damaged note is written anew.
    store.remember(_KEY, wanted)


def _recall(store: Store) -> Note | None:
    match store.setting(_KEY):
        case None:
            return None
        case {"source": str(source), "input": str() | None as input, "sha256": str(sha256)}:
            return Note(source, input, sha256)
    raise GalleryError(f"{store.path}: its note of its model is damaged; give the model again")


def _expect_unchanged(gallery: Path, note: Note) -> None:
    try:
        sha256 = file_digest(locate(note.source)).hex()
    except (ModelError, OSError) as error:
        advice = f"give --model with its new place, or --model {DEFAULT}"
        raise ModelError(f"{gallery}: its model has moved or cannot be read ({error}); {advice}") from None
    if sha256 != note.sha256:
        raise ModelError(f"{gallery}: its model {note.source} has changed; to use it as it is now, give --model again")
