"""The changes to a recognizer that calibration tries. Each is kept only where held-out people gain by it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from vvtorch import pipeline
from vvtorch.calibration.examples import Examples, numbered
from vvtorch.data.images import Photo
from vvtorch.errors import DataError
from vvtorch.faces import Embeddings, Faces
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.recognition import Adapted, Fused, Network, Recognizer, fit_turning, fit_whitening
from vvtorch.recognition.fusion import fit_share, fuse
from vvtorch.recognition.gains import Fit, Gain
from vvtorch.recognition.networks import fit_framing, framing_sample
from vvtorch.recognition.turning import turn_of


@dataclass
class Adaptation:
    """A recognizer as it is being changed, and the examples as it would describe people whom it had not seen."""

    recognizer: Recognizer
    examples: Examples
    notes: list[str] = field(default_factory=list)

    def try_whitening(self) -> None:
        """Shrink what varies between one person's frontal photos."""
        self._try("Whitening", fit_whitening, self._frontal())

    def try_turning(self) -> None:
        """Turn the vectors of turned faces to the front."""
        self._try("Turning by pose", fit_turning, self.examples.kind == 0)

    def try_fusion(self, partner: Recognizer, vectors: Tensor) -> None:
        """Fuse with a `partner`, given its `vectors` (N, D) of the examples."""
        name = "Fusion with vvtorch's own recognizer"
        own = self.examples.embeddings
        person = self.examples.person
        frontal = self._frontal()
        if len(person[frontal].unique()) == frontal.sum():
            self.notes.append(f"{name} was not tried: nobody has a second photo.")
            return
        share, gain = fit_share(own.vector, vectors, person, frontal)
        if self._keeps(name, gain):
            self.recognizer = Fused(self.recognizer, partner, share)
            self.examples = replace(self.examples, embeddings=replace(own, vector=fuse(own.vector, vectors, share)))

    def _try(self, name: str, fit: Callable[[Embeddings, Tensor, Tensor], Fit], among: Tensor) -> None:
        try:
            fitted = fit(self.examples.embeddings, self.examples.person, among)
        except DataError as error:
            self.notes.append(f"{name} was not tried: {error}.")
            return
        if self._keeps(name, fitted.gain):
            self.recognizer = Adapted(self.recognizer, fitted.change)
            self.examples = replace(self.examples, embeddings=fitted.held_out)

    def _keeps(self, name: str, gain: Gain) -> bool:
        self.notes.append(f"{name} is {'kept' if gain.worthwhile else 'left out'}: on held-out people, {gain}.")
        return gain.worthwhile

    def _frontal(self) -> Tensor:
        return (self.examples.kind == 0) & (turn_of(self.examples.embeddings.pose) < 0.5)


def framed(network: Network, finder: FaceFinder, photos: Sequence[tuple[str, Photo]]) -> Network:
    """A network with its crop fitted to our landmarks, from (person, photo) pairs."""

    def found(places: Sequence[int]) -> Iterator[pipeline.Result]:
        chosen = (photos[place][1] for place in places)
        return pipeline.run(finder, None, chosen, colour=True, subject="central", crop=network.crop, pages=False)

    # A first look keeps only poses, as all the crops would not fit in memory.
    poses = {
        page.index: (face.yaw, face.pitch)
        for result in found(range(len(photos)))
        for page in result.pages
        for face in page.faces
    }
    places = torch.tensor(list(poses), dtype=torch.long)
    person = torch.tensor(numbered([name for name, _ in photos]))
    wanted = places[torch.cat(framing_sample(torch.tensor(list(poses.values())).view(-1, 2), person[places])).unique()]
    if not len(wanted):
        return network
    results = [(result.faces, [page.index for page in result.pages if page.faces]) for result in found(wanted.tolist())]
    kept = wanted[[index for _, indices in results for index in indices]]
    faces = Faces.cat([faces for faces, _ in results])
    return fit_framing(network, faces, person[kept].to(faces.pose.device))
