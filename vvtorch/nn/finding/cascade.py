"""Finders in two halves: something proposes places, and the landmarker checks each and reads its landmarks."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vvtorch import frames
from vvtorch.faces import Detections
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.finding.landmarker import Landmarker
from vvtorch.nn.finding.overlaps import repeats, without_repeats
from vvtorch.nn.finding.pyramid_list import PyramidList
from vvtorch.nn.pyramid import Pyramid
from vvtorch.ops.chunking import chunk_size, in_chunks

SMALLEST = 20.0
"""The width in pixels of the smallest face that is looked for by default."""
SMALL = 40.0
"""A narrower face has few pixels to be judged by, and very many places in a photo could be mistaken for one."""
NEEDED = 3.0
"""The log odds that a photo's first face needs from the landmarker, if it is upright and not `SMALL`."""

_PURSUED = -1.0
"""The log odds that a proposal needs at a first look, to get a second."""
_SMALL_DOUBT = 2.0
"""How much more a first face needs for each halving below `SMALL`."""
_TURNED_DOUBT = 2.0
"""How much more it needs if the photo has to be turned, as few photos do."""
_SIZE_TOLERANCE = 0.8
"""A face may measure this share of the smallest size and still be given."""
_SAME_REACH, _SAME_RATIO = 0.3, 1.6
"""Two proposals this close would lead to the same landmarks, so only the first is looked at."""
_CROP_PIXELS = 1 << 17
"""How many pixels of crops a CPU reads at once."""


class CascadeFinder(FaceFinder):
    """The part of the shipped finder that YuNet's shares. A subclass writes `propose`.

    Args:
        landmarker: Checks and refines the proposals.
        smallest: The width in pixels of the smallest face to look for. It may be changed at any time.
        quarter_turns: Whether a photo with no upright face is tried at its other three quarter turns.
        needed: The log odds that a face needs from the landmarker.
    """

    def __init__(self, landmarker: Landmarker, smallest: float, quarter_turns: bool, needed: float) -> None:
        super().__init__()
        self.landmarker = landmarker
        self.smallest = smallest
        self.quarter_turns = quarter_turns
        self.needed = needed

    @abstractmethod
    def propose(self, photos: PyramidList) -> tuple[Tensor, Tensor]:
        """Where upright faces may be: each place's photo (N,) and frame (N, 4), the likeliest first."""

    def propose_more(self, photos: PyramidList, found: Detections, *, likely: bool) -> tuple[Tensor, Tensor]:
        """Further places, given what has been `found`, and whether the photos are `likely` to be upright."""
        return found.photo[:0], found.landmarks.new_zeros(0, 4)

    def find(self, pyramids: Sequence[Pyramid]) -> list[Detections]:
        """As `FaceFinder.find`. Landmarks are differentiable in the photos."""
        if not self.smallest > 0:
            raise ValueError(f"smallest is {self.smallest}; expected a width in pixels, above 0")
        photos = PyramidList(pyramids)
        found = self._upright(photos, turned=False)
        faceless = sorted(set(range(len(photos))) - set(found.photo.tolist()))
        if faceless and self.quarter_turns:
            found = Detections.cat([found, self._turned(photos, faceless)])
            found = found[found.photo.argsort(stable=True)]
        return photos.split(found)

    def refine(self, photos: Pyramid, photo: Tensor, where: Tensor) -> Detections:
        """As `FaceFinder.refine`."""
        listed = PyramidList([photos])
        first = self._look(listed, photo, where, mirror=False)
        return self._look(listed, photo, first.frame, mirror=True)

    def fingerprint(self) -> str:
        """The landmarker's. The other settings decide which faces are found, and not what `refine` makes of one."""
        return self.landmarker.fingerprint()

    def _upright(self, photos: PyramidList, *, turned: bool) -> Detections:
        """The upright faces of each photo that has a sure one. Photos that were `turned` need a surer."""

        def beside_a_sure_face(found: Detections) -> Detections:
            # Where there is one sure face, another is far likelier than where there is none.
            sure = _evidence(found) > self.needed + turned * _TURNED_DOUBT
            return _those(found, torch.isin(found.photo, found.photo[sure]))

        found = beside_a_sure_face(self._check(photos, *self.propose(photos)))
        photo, where = self.propose_more(photos, found, likely=not turned)
        if len(photo):
            more = self._check(photos, photo, where, known=found)
            found = beside_a_sure_face(without_repeats(Detections.cat([found, more])))
        return _those(found, frames.size_of(found.landmarks) >= _SIZE_TOLERANCE * self.smallest)

    def _turned(self, photos: PyramidList, faceless: list[int]) -> Detections:
        """The faces of each photo at the quarter turn that shows the surest one, in the photo's own pixels."""
        by_turn = []
        for turn in (1, 2, 3):
            found = self._upright(photos.take(faceless, turn), turned=True)
            photo = found.photo.new_tensor(faceless)[found.photo]
            back = found.landmarks.new_tensor([_turning_back(turn, *size) for size in photos.sizes])[photo]
            by_turn.append(replace(found, photo=photo, landmarks=frames.place(found.landmarks, back)))
        best_turn = torch.stack([_best_evidence(found, len(photos)) for found in by_turn]).argmax(0)
        return Detections.cat([_those(found, best_turn[found.photo] == turn) for turn, found in enumerate(by_turn)])

    def _check(self, photos: PyramidList, photo: Tensor, where: Tensor, known: Detections | None = None) -> Detections:
        """The faces among some proposals, without those that are `known`."""
        skipped = 0 if known is None else len(known)
        if known is not None:
            photo = torch.cat([known.photo, photo])
            where = torch.cat([known.frame, where])
        new = (~repeats(photo, where, _SAME_REACH, _SAME_RATIO))[skipped:].nonzero()[:, 0] + skipped
        new = new[photo[new].argsort(stable=True)]

        first = self._look(photos, photo[new], where[new], mirror=False)
        first = without_repeats(_those(first, first.confidence > _PURSUED))
        found = self._look(photos, first.photo, first.frame, mirror=True)
        return without_repeats(_those(found, found.confidence > self.needed))

    def _look(self, photos: PyramidList, photo: Tensor, where: Tensor, *, mirror: bool) -> Detections:
        """One pass of the landmarker. With `mirror`, it also reads the mirror image, and the two are averaged."""
        net = self.landmarker

        def look(photo: Tensor, where: Tensor) -> tuple[Tensor, ...]:
            crops = photos.crop(photo, where, net.pixels, net.SPAN)
            reading = net.both_ways(crops) if mirror else net(crops)
            return frames.place(reading.shape, where), reading.logits, reading.hidden.sigmoid(), reading.uncertainty

        return Detections(photo, *in_chunks(look, chunk_size(net.pixels**2, where.device, _CROP_PIXELS), photo, where))


def _those(found: Detections, chosen: Tensor) -> Detections:
    index = chosen.nonzero()[:, 0]
    return found if len(index) == len(found) else found[index]


def _evidence(found: Detections) -> Tensor:
    """(N,): each face's log odds, less the doubt that its size casts."""
    halvings = (SMALL / frames.size_of(found.landmarks)).log2().clamp_min(0)
    return (found.confidence - _SMALL_DOUBT * halvings).detach()


def _best_evidence(found: Detections, photos: int) -> Tensor:
    """(photos,): the evidence of each photo's surest face, or −inf."""
    evidence = _evidence(found)
    return evidence.new_full((photos,), -torch.inf).scatter_reduce(0, found.photo, evidence, "amax")


def _turning_back(quarter_turns: int, height: int, width: int) -> tuple[float, ...]:
    """The frame that takes points from a photo that was turned anticlockwise to that photo as it was."""
    corners = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
    return *corners[quarter_turns], 1, quarter_turns * math.pi / 2
