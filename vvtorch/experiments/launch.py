"""Starting a Hydra run from the `vvtorch` command."""

import contextlib
import importlib
import os
import sys
from pathlib import Path
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict
from omegaconf.errors import OmegaConfBaseException

from vvtorch.devices import pick_device
from vvtorch.errors import DataError, UsageError, VVTorchError
from vvtorch.training import workers
from vvtorch.training.chance import seed_all

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""Inside the package once it is installed from a wheel, and beside it in a checkout."""

_JOBS = {"train": "vvtorch.experiments.train", "eval": "vvtorch.experiments.evaluate"}


def _job(config: DictConfig, name: str, out: Path) -> None:
    with open_dict(config):
        if (meant := config.pop("only_for", name)) != name:
            raise UsageError(f"that experiment is for `vvtorch {meant}`")
    if config.faces is None:
        raise UsageError("no face sets; give faces=DIR, or set VVTORCH_FACES")
    if not Path(str(config.faces)).is_dir():
        raise DataError(f"{config.faces}: no such folder of face sets")
    seed_all(config.seed)
    device = pick_device(config.device)
    with workers.joined(device):
        importlib.import_module(_JOBS[name]).run(config, out, device)


def _run(config: DictConfig) -> None:
    run = HydraConfig.get()
    try:
        # Paths are from where the command was given, even if Hydra or a launcher has moved elsewhere.
        with contextlib.chdir(run.runtime.cwd):
            _job(config, run.job.config_name or "", Path(run.runtime.output_dir))
    except (VVTorchError, HydraException, OmegaConfBaseException) as error:
        if run.mode == RunMode.MULTIRUN:  # Hydra says which job of the sweep it was.
            raise
        raise SystemExit(_explained(error)) from None


def launch(job: str, arguments: list[str]) -> None:
    """Run `train` or `eval` with Hydra's overrides and flags."""
    main = hydra.main(str(CONF), job, version_base="1.3")(_run)
    if workers.rank():  # Only the first process keeps a log and a folder.
        arguments = ["hydra.run.dir=.", *arguments, "hydra.output_subdir=null", "hydra/job_logging=disabled"]
    # Hydra reads only sys.argv. With HYDRA_FULL_ERROR it raises, where it would print a traceback and exit.
    with (
        mock.patch.object(sys, "argv", [f"vvtorch {job}", *arguments]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        try:
            main()
        except SystemExit as stop:
            raise (stop.args[0] if stop.args and isinstance(stop.args[0], VVTorchError) else stop) from None
        except (HydraException, OmegaConfBaseException) as error:
            raise _explained(error) from None


def _explained(error: Exception) -> VVTorchError:
    """Our own error if one caused it, and otherwise Hydra's, on one line."""
    for cause in (error, error.__cause__):
        if isinstance(cause, VVTorchError):
            return cause
    if isinstance(error.__cause__, ImportError):
        error = ImportError(f"{error.__cause__} A module of your own must be on PYTHONPATH.")
    return UsageError(" ".join(str(error).split("Config search path")[0].split()))
