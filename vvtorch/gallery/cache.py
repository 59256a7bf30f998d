"""Keeping an index in step with the gallery's file, and the file's embeddings in step with the model."""

import itertools
import logging

import torch
from tqdm import tqdm

from vvtorch.errors import GalleryError
from vvtorch.faces import Embeddings, Faces
from vvtorch.gallery.index import Index
from vvtorch.gallery.packing import from_bytes, pack, to_bytes
from vvtorch.gallery.portraits import open_crop
from vvtorch.gallery.store import Portrait, Store
from vvtorch.model import Model
from vvtorch.ops.chunking import chunks
from vvtorch.pipeline import crop_near

log = logging.getLogger(__name__)

_READ = 512
"""How many embeddings are read from the file at a time."""
_REBUILD = 32
"""How many photos are described again in one transaction."""


def to_vectors(embeddings: Embeddings, model: Model) -> list[bytes]:
    """Each of a model's embeddings as the file keeps it."""
    return to_bytes(pack(embeddings, linear=model.recognizer.linear))


class Cache:
    """The searchable form of a store, for one model. Callers take turns; it has no lock of its own."""

    def __init__(self, store: Store, model: Model) -> None:
        self.store = store
        self.model = model
        self.fingerprint = model.fingerprint()
        self.damaged: dict[int, str] = {}
        """The photos that are left out of searches, by id, with their names."""
        self._index = Index(model)
        self._version: tuple[int, ...] = (-1,)

    def index(self) -> Index:
        """The index, after catching up with what any process has done to the file."""
        version = self.store.version()
        if version == self._version:
            return self._index
        if version[0] != self._version[0]:  # It is another file now.
            self._index = Index(self.model)
            self.damaged = {}
        ids = self.store.ids()
        self.damaged = {photo: name for photo, name in self.damaged.items() if photo in ids}
        for photo in self._index.slots.keys() - ids:
            self._index.drop(photo)

        new = sorted(ids - self._index.slots.keys() - self.damaged.keys())
        self._index.reserve(len(new))
        stale: dict[int, str] = {}
        for span in chunks(len(new), _READ):
            stored = self.store.features(new[span], self.fingerprint)
            stale |= {photo: name for photo, name, vector in stored if vector is None}
            self._add([(photo, name, vector) for photo, name, vector in stored if vector is not None])
        if stale:
            self._rebuild(stale)
        self._version = version
        return self._index

    def vectors(self, ids: list[int]) -> dict[int, bytes]:
        """The model's vectors of those photos, leaving out the damaged."""
        self.index()
        vectors = {photo: vector for photo, _, vector in self.store.features(ids, self.fingerprint) if vector}
        # A gallery that is read-only could not save those that were described again.
        unsaved = self.store.portraits([photo for photo in ids if photo not in vectors])
        return vectors | self._describe({photo: portrait for photo, portrait in unsaved.items() if portrait})

    def _add(self, stored: list[tuple[int, str, bytes]]) -> None:
        if stored:
            photos = [(photo, name) for photo, name, _ in stored]
            self._index.add(photos, from_bytes([vector for _, _, vector in stored]))

    def _rebuild(self, names: dict[int, str]) -> None:
        """Describe photos again from their crops. Each batch is saved as it is done, so a kill loses little."""
        path = self.store.path
        log.warning("%s: rebuilding the features of %d photos, which are another model's or damaged", path, len(names))
        ids = iter(tqdm(names, "rebuilding", unit="photo", disable=None, leave=False))
        writable = True
        while batch := list(itertools.islice(ids, _REBUILD)):
            portraits = self.store.portraits(batch)
            whole = {photo: portrait for photo, portrait in portraits.items() if portrait}
            for photo in portraits.keys() - whole.keys():
                self.damaged[photo] = names[photo]
                log.error("%s: a photo of %r is damaged and left out; remove and enrol them again", path, names[photo])
            stored = [(photo, names[photo], vector) for photo, vector in self._describe(whole).items()]
            self._add(stored)
            try:
                if writable and stored:
                    self.store.cache(stored, self.fingerprint)
            except GalleryError as error:
                writable = False
                log.warning("%s, so the rebuilt features are not saved", error)

    @torch.no_grad()
    def _describe(self, portraits: dict[int, Portrait]) -> dict[int, bytes]:
        """The vectors of stored crops. The finder reads their landmarks again, so it may be a new one too."""
        if not portraits:
            return {}
        finder = self.model.finder
        recognizer = self.model.recognizer
        faces = []
        for portrait in portraits.values():
            picture = open_crop(portrait, colour=recognizer.colour)
            faces.append(crop_near(finder, picture, portrait.frame, recognizer.crop, colour=recognizer.colour))
        embeddings = recognizer.embed(Faces.cat(faces), enrolled=True)
        return dict(zip(portraits, to_vectors(embeddings, self.model), strict=True))
