import numpy as np
import torch
from torchvision.transforms.v2.functional import to_pil_image

from vvtorch import frames
from vvtorch.data.sets import Record
from vvtorch.synthesis import SyntheticPeople
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.finder.train import FinderSettings, train_finder
from vvtorch.training.labels import labelling
from vvtorch.training.labels.profiles import MESH_POINTS, fit_profiles
from vvtorch.training.loop import Run


def test_a_finder_trains_in_rounds_and_goes_on_from_its_checkpoints(model, tmp_path):
    people = SyntheticPeople(model.prior)(list(range(4)), torch.zeros(2))
    records = [Record(f"{person}.png", "london", str(person), prototype=True) for person in range(4)]
    for record, image in zip(records, people.image, strict=True):
        to_pil_image(image).save(tmp_path / record.file)
    landmarks = {record.file: points for record, points in zip(records, people.landmarks, strict=True)}
    settings = FinderSettings([1, 1], [1, 1], batch=16, drawn_backgrounds=2, bystander_photos=0, mining_views=64)
    run = Run(Checkpoints(tmp_path / "checkpoints", ""), torch.device("cpu"))
    first, again = (train_finder(tmp_path, records, landmarks, settings, run) for _ in range(2))
    assert len(list(run.checkpoints.folder.iterdir())) == 4
    assert first.landmarker.head.weight.any()
    torch.testing.assert_close(first.state_dict(), again.state_dict(), atol=0, rtol=0)


def test_a_profiles_mesh_passes_through_its_points(model):
    meshes = SyntheticPeople(model.prior)(list(range(45)), torch.zeros(2)).landmarks
    turns = frames.rotation(torch.tensor([-1.4, 1.4]), torch.zeros(2))
    truth = frames.place(frames.upright(meshes[0]) @ turns.mT, torch.tensor([90.0, 100, 80, 0]))
    marked = torch.tensor(MESH_POINTS)
    points = torch.stack([truth[0, marked, :2], truth[1, model.prior.twin[marked], :2]])
    fitted = fit_profiles(points, meshes[1:])
    assert (fitted[0, marked, :2] - points[0]).norm(dim=1).mean() < 1.5
    assert (frames.pose_of(fitted)[:, 0] * torch.tensor([-1, 1])).min() > 70


def test_landmarks_are_written_for_any_folder_and_never_over_a_file(cli, roster, tmp_path, monkeypatch):
    class Mesh(labelling.FaceMesh):
        """MediaPipe pins old versions of its own libraries, so the tests do without it."""

        def __init__(self):
            self.graph = (tmp_path / "graph").open("w")

        def __call__(self, photo):
            return np.full((frames.POINTS, 3), photo.width, np.float32)

    monkeypatch.setattr(labelling, "FaceMesh", Mesh)
    assert cli("landmarks", roster, "-o", tmp_path / "labels.npz").status == 0
    with np.load(tmp_path / "labels.npz") as labels:
        assert (labels["files"][0], labels["points"].shape) == ("front/p0.png", (12, frames.POINTS, 3))
    assert cli("landmarks", roster, "-o", tmp_path / "labels.npz").status == 2
