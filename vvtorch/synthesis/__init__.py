"""One view in, virtual views out."""

from vvtorch.synthesis.base import RealView, Synthesizer, pose_grid
from vvtorch.synthesis.examples import lighting_examples, smiling_examples, turning_examples
from vvtorch.synthesis.linear import LinearClasses
from vvtorch.synthesis.mirror import Mirrored, mirror
from vvtorch.synthesis.parallel import ParallelDeformation, virtual_expression, virtual_lighting
from vvtorch.synthesis.people import SyntheticPeople
from vvtorch.synthesis.turning import PriorDeformation

__all__ = [
    "LinearClasses",
    "Mirrored",
    "ParallelDeformation",
    "PriorDeformation",
    "RealView",
    "Synthesizer",
    "SyntheticPeople",
    "lighting_examples",
    "mirror",
    "pose_grid",
    "smiling_examples",
    "turning_examples",
    "virtual_expression",
    "virtual_lighting",
]
