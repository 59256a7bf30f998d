"""Landmarks for whole sets. They are model-labelled, except that profiles follow the points of CFP's authors."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from vvtorch import frames
from vvtorch.data.images import decode
from vvtorch.data.points import read_fiducials
from vvtorch.data.sets import Record
from vvtorch.errors import UnreadableError
from vvtorch.training.labels.mesh import FaceMesh
from vvtorch.training.labels.profiles import fit_profiles

log = logging.getLogger(__name__)

_FRONTAL = 15
"""Meshes that are turned by fewer degrees than this make the shape model that profiles are fitted with."""
_FARTHEST_SUBJECT = 0.2
"""An LFW face that is further from the middle than this share of the photo is a bystander's."""


def label(root: Path, records: Sequence[Record]) -> dict[str, Tensor]:
    """Label the subject of each photo.

    Args:
        root: The folder that the records' files are relative to.
        records: Photos of any sets.

    Returns:
        The landmarks (POINTS, 3) of each file that could be labelled, in its pixels.
    """
    labels = {}
    with FaceMesh() as mesh:
        for record in tqdm([record for record in records if not record.profile], "landmarks", disable=None):
            try:
                photo = decode(root / record.file, colour=True).image
            except UnreadableError as error:
                log.warning("%s", error)
                continue
            points = mesh(photo)
            if points is not None and (record.set != "lfw" or _is_central(points[:, :2].mean(0).tolist(), photo.size)):
                labels[record.file] = torch.from_numpy(points)

    profiles = [record.file for record in records if record.set == "cfp" and record.profile]
    if profiles:
        meshes = torch.stack([labels[record.file] for record in records if record.prototype and record.file in labels])
        frontal = meshes[(frames.pose_of(meshes).abs() < _FRONTAL).all(1)]
        fiducials = torch.stack([read_fiducials(root, file) for file in profiles])
        labels |= dict(zip(profiles, fit_profiles(fiducials, frontal), strict=True))
    return labels


def _is_central(centre: Sequence[float], size: Sequence[int]) -> bool:
    return all(abs(place / side - 0.5) < _FARTHEST_SUBJECT for place, side in zip(centre, size, strict=True))
