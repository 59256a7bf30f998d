"""Starting a Hydra run from the `vvtorch` command."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict
from omegaconf.errors import OmegaConfBaseException

from vvtorch.devices import pick_device
from vvtorch.errors import DataError, UsageError, VVTorchError
from vvtorch.training import workers
from vvtorch.training.augment.chance import seed_all

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""Inside the package once it is installed from a wheel, and beside it in a checkout."""

_JOBS = {"train": "vvtorch.experiments.train", "eval": "vvtorch.experiments.evaluate"}
_PATH_KEYS = ("faces", "model", "points", "hydra.run.dir", "hydra.sweep.dir")
_LARGEST_SEED = 2**32 - 1


def launch(job: str, arguments: list[str]) -> None:
    """Run a job.

    Args:
        job: `train` or `eval`.
        arguments: Hydra's overrides and flags.

    Raises:
        VVTorchError: The arguments or the data cannot work. Hydra's own errors become a one-line `UsageError`.
    """
    main = hydra.main(str(CONF), job, version_base="1.3")(_run)
    arguments = [_quoted(argument) for argument in arguments]
    if workers.rank():  # Only the first process keeps a log and a folder.
        arguments = ["hydra.run.dir=.", *arguments, "hydra.output_subdir=null", "hydra/job_logging=disabled"]
    try:
        with _as_command_line([f"vvtorch {job}", *arguments]):
            main()
    except SystemExit as stop:
        if stop.args and isinstance(stop.args[0], VVTorchError):
            raise stop.args[0] from None
        raise
    except (HydraException, OmegaConfBaseException) as error:
        raise _explained(error) from None
    except ValueError as error:
        if isinstance(error.__cause__, OSError):  # This is how `logging` says that it cannot write the run's log.
            raise error.__cause__ from None
        raise


@contextlib.contextmanager
def _as_command_line(argv: list[str]) -> Iterator[None]:
    """Hydra reads only `sys.argv`. With HYDRA_FULL_ERROR it raises, where it would print a traceback and exit."""
    own_argv = sys.argv
    own_setting = os.environ.get("HYDRA_FULL_ERROR")
    sys.argv = argv
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = own_argv
        del os.environ["HYDRA_FULL_ERROR"]
        if own_setting is not None:
            os.environ["HYDRA_FULL_ERROR"] = own_setting


def _quoted(argument: str) -> str:
    """A path's override, in quotes if Hydra's grammar needs them, as it does for accents and brackets."""
    key, _, value = argument.partition("=")
    if key in _PATH_KEYS:
        try:
            OverridesParser.create().parse_overrides([argument])
        except OverrideParseException:
            return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return argument


def _run(config: DictConfig) -> None:
    run = HydraConfig.get()
    try:
        # Paths are from where the command was given, even if Hydra or a launcher has moved elsewhere.
        with contextlib.chdir(run.runtime.cwd):
            _job(config, run.job.config_name or "", Path(run.runtime.output_dir))
    except (VVTorchError, HydraException, OmegaConfBaseException) as error:
        if run.mode == RunMode.MULTIRUN:  # Hydra says which job of the sweep it was.
            raise
        # Hydra lets only an exit through without adding to the output.
        raise SystemExit(_explained(error)) from None


def _job(config: DictConfig, name: str, out: Path) -> None:
    with open_dict(config):
        meant_for = config.pop("only_for", name)
    if meant_for != name:
        raise UsageError(f"that experiment is for `vvtorch {meant_for}`")
    if config.faces is None:
        raise UsageError("no face sets; give faces=DIR, or set VVTORCH_FACES")
    config.faces = str(config.faces)  # A folder can be called 2019.
    if not Path(config.faces).is_dir():
        raise DataError(f"{config.faces}: no such folder of face sets")
    if not isinstance(config.seed, int) or not 0 <= config.seed <= _LARGEST_SEED:
        raise UsageError(f"seed is {config.seed!r}; expected a whole number from 0 to {_LARGEST_SEED}")
    seed_all(config.seed)
    device = pick_device(config.device)
    with workers.joined(device):
        importlib.import_module(_JOBS[name]).run(config, out, device)


def _explained(error: Exception) -> VVTorchError:
    """Our own error if one caused it, and otherwise Hydra's, on one line."""
    for cause in (error, error.__cause__):
        if isinstance(cause, VVTorchError):
            return cause
    if isinstance(error, OverrideParseException):
        return UsageError(
            f"cannot read {error.override!r}; expected key=value or key=[one,two]. Text with accents, brackets or "
            "other signs needs quotes that reach Hydra, as in \"key=['José']\""
        )
    if isinstance(error.__cause__, ImportError):
        return UsageError(_one_line(f"{error.__cause__} A module of your own must be on PYTHONPATH."))
    if isinstance(error, OmegaConfBaseException) and error.full_key:
        return UsageError(f"{error.full_key}: {str(error).splitlines()[0]}")
    return UsageError(_one_line(str(error).split("Config search path")[0]))


def _one_line(text: str) -> str:
    return " ".join(text.split())
