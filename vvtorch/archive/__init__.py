"""What to do with a heap of photos once a gallery can name them: sort, draw, explain and tag them."""

from vvtorch.archive.drawing import draw
from vvtorch.archive.explaining import explain
from vvtorch.archive.grouping import group
from vvtorch.archive.review import review
from vvtorch.archive.sorting import Sorted, sort
from vvtorch.archive.xmp import write_xmp
from vvtorch.data.roster import read_roster

__all__ = ["Sorted", "draw", "explain", "group", "read_roster", "review", "sort", "write_xmp"]
