"""How near virtual views come to the real photos of the same people at those views."""

from pathlib import Path

import torch

from vvtorch import frames, ops
from vvtorch.experiments.trial import Trial
from vvtorch.faces import Faces
from vvtorch.nn.alignment import eye_frame, eye_normalised
from vvtorch.nn.correspondence import on_object
from vvtorch.nn.light import to_grey
from vvtorch.pictures import on_backdrop, sheet


def judge(trial: Trial, picture: Path) -> dict[str, float]:
    """Errors of the trial's views and of the unwarped photo, on test people. Draws three of them beside their views.

    Nothing, if its synthesizer does not make the views that it was shown.
    """
    protocol, views, count = trial.protocol, trial.views, len(trial.takes)
    wanted = [list(take[:2]) for take in trial.takes]
    if views is None or count < 2 or views.pose[0, :count].tolist() != wanted:
        return {}
    people = trial.people
    real, tested = trial.photos.grid(protocol, [p for p in people if p not in protocol.prototypes], trial.takes)
    real, views = eye_normalised(real), views[[people.index(person) for person in tested]][:, :count]
    rows = torch.stack([real.image[:3], on_backdrop(views[:3])], 1)
    sheet(rows.flatten(0, 2), count, title="Real views, and below each the virtual one").save(picture)
    virtual, unwarped = _errors(eye_normalised(views[:, 1:]), real[:, 1:]), _errors(real[:, :1], real[:, 1:])
    return virtual | {f"unwarped_{name}": value for name, value in unwarped.items()}


def _errors(views: Faces, real: Faces) -> dict[str, float]:
    """The mean landmark error in eye distances, and the correlation of grey levels over the face."""
    miss = (views.landmarks[..., : frames.POINTS, :2] - real.landmarks[..., :2]).norm(dim=-1).mean(-1)
    first, second = (to_grey(faces.image)[:, :, None] for faces in (views, real))
    scores = ops.correlate(first, second, probe_mask=views.valid[:, :, None], view_mask=on_object(real)[:, :, None])
    return {
        "landmark_error": (miss / eye_frame(real.landmarks)[..., 2]).mean().item(),
        "correlation": scores.mean().item(),
    }
