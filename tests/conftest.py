import json
import os
import random
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from PIL import Image
from torchvision.transforms.v2.functional import to_pil_image

import vvtorch
from vvtorch.cli import main
from vvtorch.data.samples import portrait
from vvtorch.synthesis import SyntheticPeople

# Tests run in two processes, which would otherwise fight over the cores, as would those that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def seed():
    random.seed(0)
    torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Fixtures of a module or a session are made before `seeded` runs, and must not depend on the test before."""
    seed()


@pytest.fixture(autouse=True)
def seeded():
    seed()


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Each device at hand. Tensors made inside the test are made on it."""
    with torch.device(request.param):
        yield torch.device(request.param)


@pytest.fixture(scope="session")
def faces():
    if not os.environ.get("VVTORCH_FACES"):
        pytest.skip("VVTORCH_FACES does not name the folder of the face sets")
    return Path(os.environ["VVTORCH_FACES"])


@pytest.fixture(scope="session")
def model():
    return vvtorch.pretrained()


@pytest.fixture(scope="session")
def draw(model):
    """`draw(people, yaw, pitch)`: pictures (N, 3, 160, 160) of synthetic people."""
    people = SyntheticPeople(model.prior)
    return torch.no_grad()(lambda who, yaw=0.0, pitch=0.0: people(list(who), torch.tensor([yaw, pitch]).float()).image)


@pytest.fixture(scope="session")
def hopper():
    """A real portrait."""
    return Image.open(portrait()).convert("RGB")


@pytest.fixture(scope="session")
def roster(tmp_path_factory, draw):
    """A folder with `front/p0.png` to `front/p5.png`, and the same people in `turned/`."""
    root = tmp_path_factory.mktemp("roster")
    for folder, yaw in (("front", 0), ("turned", 20)):
        (root / folder).mkdir()
        for person, image in enumerate(draw(range(6), yaw)):
            to_pil_image(image).save(root / folder / f"p{person}.png")
    return root


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys):
    """Run a `vvtorch` command in this process."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return run
