"""The `vvtorch` command. Heavy imports wait inside the commands that need them."""

import importlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from vvtorch.cli.arguments import parser
from vvtorch.cli.output import say
from vvtorch.errors import UsageError, VVTorchError


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 0 when all was done, 1 when something could not be, and 2 for wrong usage."""
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        if argv[:1] in (["train"], ["eval"]):
            importlib.import_module("vvtorch.experiments.launch").launch(argv[0], argv[1:])
            return 0
        args = parser().parse_args(argv)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A console's code page may lack a name's letters.
            sys.stdout.reconfigure(errors="backslashreplace")
        logging.basicConfig(format="%(message)s")
        warnings.filterwarnings("ignore", module="PIL")  # What matters about a photo is reported with its name.
        module, _, function = args.run.partition(":")
        status = getattr(importlib.import_module(f"vvtorch.cli.{module}"), function)(args)
        sys.stdout.flush()
    except VVTorchError as error:
        say(f"vvtorch: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        say("vvtorch: interrupted")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains again as it exits.
        return 141
    except OSError as error:
        say(f"vvtorch: {error.filename or 'output'}: {error.strerror or error}")
        return 1
    return status
