"""Keeping an index in step with the file, and the file's rows in step with the model."""

import logging

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from vvtorch.errors import GalleryError
from vvtorch.faces import Faces
from vvtorch.gallery.index import Index
from vvtorch.gallery.portraits import face_in, open_crop
from vvtorch.gallery.store import Store
from vvtorch.model import Model

log = logging.getLogger(__name__)

_READ, _REBUILD = 512, 32


def to_vectors(rows: Tensor) -> list[bytes]:
    """Rows as the file keeps them: little-endian half precision."""
    return [row.tobytes() for row in rows.float().numpy(force=True).astype("<f2")]


class Cache:
    """The searchable form of a store, for one model. Callers take turns; it has no lock of its own."""

    def __init__(self, store: Store, model: Model) -> None:
        self.store, self.model, self.fingerprint = store, model, model.fingerprint()
        self.damaged: dict[int, str] = {}
        self._index = Index(model)
        self._version: tuple[int, ...] = (-1,)

    def index(self) -> Index:
        """The index, after catching up with what any process has done to the file."""
        version = self.store.version()
        if version == self._version:
            return self._index
        if version[0] != self._version[0]:  # Reopened, so it may be another file.
            self._index, self.damaged = Index(self.model), {}
        ids = self.store.ids()
        self.damaged = {photo: name for photo, name in self.damaged.items() if photo in ids}
        for photo in self._index.slots.keys() - ids:
            self._index.drop(photo)
        new, stale = sorted(ids - self._index.slots.keys() - self.damaged.keys()), []
        self._index.reserve(len(new))
        for start in range(0, len(new), _READ):
            rows = self.store.features(new[start : start + _READ], self.fingerprint)
            stale += [(photo, name) for photo, name, vector in rows if vector is None]
            self._add([(photo, name, vector) for photo, name, vector in rows if vector is not None])
        if stale:
            self._rebuild(dict(stale))
        self._version = version
        return self._index

    def _add(self, vectors: list[tuple[int, str, bytes]]) -> None:
        if vectors:
            rows = np.frombuffer(bytearray().join(vector for *_, vector in vectors), "<f2").reshape(len(vectors), -1)
            self._index.add([(photo, name) for photo, name, _ in vectors], torch.from_numpy(rows))

    def _rebuild(self, names: dict[int, str]) -> None:
        """Describe photos again from their crops. Each batch is saved as it is done, so a kill loses little."""
        path = self.store.path
        log.warning("%s: rebuilding the features of %d photos, which are another model's or damaged", path, len(names))
        ids, writable = list(names), True
        for start in tqdm(range(0, len(ids), _REBUILD), "rebuilding", unit_scale=_REBUILD, disable=None, leave=False):
            portraits = self.store.portraits(ids[start : start + _REBUILD])
            whole = {photo: portrait for photo, portrait in portraits.items() if portrait}
            for photo in portraits.keys() - whole.keys():
                self.damaged[photo] = names[photo]
                log.error("%s: a photo of %r is damaged and left out; remove and enrol them again", path, names[photo])
            if not whole:
                continue
            recognizer = self.model.recognizer
            faces = [face_in(self.model, open_crop(p, colour=recognizer.colour), p.frame) for p in whole.values()]
            rows = to_vectors(recognizer.describe_enrolled(Faces.cat(faces)))
            vectors = [(photo, names[photo], row) for photo, row in zip(whole, rows, strict=True)]
            self._add(vectors)
            try:
                if writable:
                    self.store.cache(vectors, self.fingerprint)
            except GalleryError as error:
                writable = False
                log.warning("%s, so the rebuilt features are not saved", error)
