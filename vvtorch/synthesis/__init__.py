"""One view in, virtual views out."""

from vvtorch.synthesis.base import Synthesizer, pose_grid
from vvtorch.synthesis.mirror import mirror
from vvtorch.synthesis.parallel import ParallelDeformation
from vvtorch.synthesis.people import SyntheticPeople

__all__ = ["ParallelDeformation", "Synthesizer", "SyntheticPeople", "mirror", "pose_grid"]
