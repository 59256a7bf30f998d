import os
import random
from pathlib import Path

import pytest
import torch

import vvtorch


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    torch.manual_seed(0)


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
