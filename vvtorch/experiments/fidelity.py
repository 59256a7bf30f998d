"""How near virtual views come to the real photos of the same people at those views."""

from pathlib import Path

import torch

from vvtorch import frames, ops
from vvtorch.experiments.method import Method
from vvtorch.faces import Faces
from vvtorch.nn.alignment import eye_frame, eye_normalised
from vvtorch.nn.correspondence import on_object
from vvtorch.nn.light import to_grey
from vvtorch.pictures import on_backdrop, sheet

_SHOWN = 3
"""How many people are drawn."""


def judge(method: Method, picture: Path) -> dict[str, float]:
    """Measure the virtual views of the enrolled test people, and draw some of them below the real ones.

    Args:
        method: With a draw enrolled.
        picture: Where to save the drawing.

    Returns:
        `landmark_error` and `correlation` of the views and, as a baseline, of the `unwarped_` enrolled photo.
        Nothing, if the method does not synthesize the views that it was shown.
    """
    draw, views = method.draw, method.views
    takes = method.row.takes(draw)
    if views is None or method.row.settings.real_views or len(takes) < 2:
        return {}
    if views.pose[0, : len(takes)].tolist() != [list(take[:2]) for take in takes]:
        return {}
    real, people = method.photos.grid(draw, [p for p in method.people if p not in draw.prototypes], takes)
    real = eye_normalised(real)
    views = views[[method.people.index(person) for person in people]][:, : len(takes)]

    rows = torch.stack([real.image[:_SHOWN], on_backdrop(views[:_SHOWN])], 1)
    sheet(rows.flatten(0, 2), len(takes), title="Real views, and below each the virtual one").save(picture)
    virtual = _errors(eye_normalised(views[:, 1:]), real[:, 1:])
    unwarped = _errors(real[:, :1], real[:, 1:])
    return virtual | {f"unwarped_{name}": value for name, value in unwarped.items()}


def _errors(views: Faces, real: Faces) -> dict[str, float]:
    """The mean landmark error in eye distances, and the correlation of grey levels over the face."""
    miss = (views.landmarks[..., : frames.POINTS, :2] - real.landmarks[..., :2]).norm(dim=-1).mean(-1)
    eye_distance = eye_frame(real.landmarks)[..., 2]
    # The new axis makes each pair a table of one probe and one view.
    correlation = ops.correlate(
        to_grey(views.image)[:, :, None],
        to_grey(real.image)[:, :, None],
        probe_mask=views.valid[:, :, None],
        view_mask=on_object(real)[:, :, None],
    )
    return {"landmark_error": (miss / eye_distance).mean().item(), "correlation": correlation.mean().item()}
