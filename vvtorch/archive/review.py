"""A page of what a gallery has stored, for finding wrong and double enrolments by eye."""

import base64
import os
from collections.abc import Iterable
from pathlib import Path

from vvtorch.archive import pages
from vvtorch.gallery.gallery import Gallery
from vvtorch.gallery.results import StoredPhoto


def review(gallery: Gallery, folder: str | os.PathLike[str], photos: Iterable[StoredPhoto] | None = None) -> Path:
    """Write a page of each person's stored crops, with those that look like somebody else first.

    The crops are inside the page, so writing it again after a `remove` leaves no trace of that person.

    Args:
        gallery: The gallery.
        folder: Where `index.html` goes.
        photos: What `gallery.photos()` gave, if that is at hand.

    Returns:
        The page's path.
    """
    photos = list(gallery.photos() if photos is None else photos)
    portraits = gallery.store.portraits([photo.id for photo in photos])
    crops = {photo: base64.b64encode(portrait.crop).decode() for photo, portrait in portraits.items() if portrait}
    Path(folder).mkdir(0o700, parents=True, exist_ok=True)
    return pages.write_stored(Path(folder), gallery.store.path, [(photo, crops.get(photo.id)) for photo in photos])
