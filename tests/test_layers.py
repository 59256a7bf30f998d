import ast
import subprocess
import sys
from pathlib import Path

import pytest

import vvtorch

PACKAGE = Path(vvtorch.__file__).parent
LAYERS = """
    errors names files lettering ops frames faces parts devices nn synthesis recognition data pipeline
    model_file model calibration hub loading export pictures gallery archive training experiments cli
"""


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            yield layer, path


def test_a_layer_imports_only_those_before_it():
    order = LAYERS.split()
    for layer, path in modules():
        used = {name.split(".")[1] for name in imports(path) if name.startswith("vvtorch.")} - {"__version__"}
        assert used <= set(order[: order.index(layer) + 1]), path


def test_only_experiments_import_hydra():
    users = {layer for layer, path in modules() for name in imports(path) if name.startswith(("hydra", "omegaconf"))}
    assert users == {"experiments"}


def test_there_is_one_call_of_grid_sample():
    assert sum(path.read_text().count("grid_sample(") for _, path in modules()) == 1


def test_nothing_unpickles_or_opens_a_connection():
    banned = ("pickle", "shelve", "socket", "urllib", "http", "requests", "unittest")
    for _, path in modules():
        assert not [name for name in imports(path) if name.startswith(banned)], path
        assert "torch.load(" not in path.read_text(), path


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import vvtorch.ops", {"hydra", "matplotlib", "sqlite3", "safetensors", "PIL", "kornia"}),
        ("import vvtorch.cli.people; vvtorch.cli.parser().format_help()", {"torch", "numpy", "PIL"}),
    ],
)
def test_light_imports_stay_light(code, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())
