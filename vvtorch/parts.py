"""Parts: the modules that a model is made of. Each says what it is, so that it can be saved and fingerprinted."""

import functools
import hashlib
import inspect
import json
import os
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

PARTS = {
    "vvtorch.model": ["Model"],
    "vvtorch.nn.basis": ["CrossValidatedBasis", "LinearBasis", "RegularizationNetwork"],
    "vvtorch.nn.correspondence.matchers": ["ImageVectorizer", "OpticalFlow", "Points", "Segments"],
    "vvtorch.nn.correspondence.vectorizer": ["Vectorizer"],
    "vvtorch.nn.finding.detector": ["Detector"],
    "vvtorch.nn.finding.finder": ["Finder"],
    "vvtorch.nn.finding.landmarker": ["Landmarker"],
    "vvtorch.nn.finding.template_finder": ["TemplateFinder"],
    "vvtorch.nn.gabor": ["GaborBank"],
    "vvtorch.nn.prior": ["Prior"],
    "vvtorch.nn.rbf": ["GaussianRBF"],
    "vvtorch.nn.yunet": ["YuNetFinder"],
    "vvtorch.recognition.beymer_poggio.coefficients": ["CoefficientRecognizer"],
    "vvtorch.recognition.beymer_poggio.shifts": ["ShiftedPatches"],
    "vvtorch.recognition.beymer_poggio.templates": ["TemplateRecognizer"],
    "vvtorch.recognition.duvdevani_bar.regions": ["RegionalViewspace"],
    "vvtorch.recognition.duvdevani_bar.viewspace": ["SingleRBF", "Viewspace"],
    "vvtorch.recognition.embedding": ["Embedding"],
    "vvtorch.recognition.networks.dlib_resnet": ["DlibResNet"],
    "vvtorch.recognition.networks.network": ["Network"],
    "vvtorch.recognition.networks.onnx_net": ["OnnxNet"],
    "vvtorch.recognition.patches.eyes": ["EyeAligned"],
    "vvtorch.recognition.patches.descriptor": ["Descriptor"],
    "vvtorch.recognition.patches.format_1": ["StudioRecognizer"],
    "vvtorch.recognition.patches.recognizer": ["PatchRecognizer"],
    "vvtorch.recognition.thresholds.base": ["FixedThreshold"],
    "vvtorch.recognition.thresholds.calibrated": ["CalibratedThreshold"],
    "vvtorch.recognition.thresholds.cohort": ["CohortThreshold"],
    "vvtorch.recognition.thresholds.lighting": ["Threshold"],
    "vvtorch.recognition.turning": ["Turning"],
    "vvtorch.recognition.whitening": ["Whitening"],
    "vvtorch.recognition.adapted": ["Adapted"],
    "vvtorch.recognition.fusion": ["Fused"],
    "vvtorch.recognition.views": ["VirtualViews"],
    "vvtorch.synthesis.base": ["RealView"],
    "vvtorch.synthesis.linear": ["LinearClasses"],
    "vvtorch.synthesis.mirror": ["Mirrored"],
    "vvtorch.synthesis.parallel": ["ParallelDeformation"],
    "vvtorch.synthesis.turning": ["PriorDeformation"],
}
"""The classes that a model file may name, by module. Loading builds no other, so a file cannot choose what runs."""

_PLAIN = (bool, int, float, str, list, tuple)


class Part(nn.Module):
    """A module that can be built again from its `settings` and its `state_dict`.

    A subclass writes an ordinary constructor, whose arguments are numbers, text, lists, tensors or other parts.
    What it learns later, it keeps in parameters and buffers.
    """

    VERSION: ClassVar[int] = 1
    """Raise it whenever the same settings and tensors would give another output."""

    _arguments: dict[str, Any]

    def __init__(self) -> None:
        super().__init__()
        vars(self).setdefault("_arguments", {})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            cls.__init__ = _recording(cls.__init__)  # type: ignore[method-assign]

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, by name.

        Returns:
            Each argument as it was given, or as it is now if a plain attribute or a submodule has its name.
        """
        current = {name: value for name, value in vars(self).items() if isinstance(value, _PLAIN)}
        current_parts = {name: module for name, module in self._modules.items() if isinstance(module, Part)}
        return {name: (current | current_parts).get(name, given) for name, given in self._arguments.items()}

    def fingerprint(self) -> str:
        """A digest of the class, version, settings and tensors. It changes whenever the output would."""
        return _digest_module(self)


def digest(tensors: Mapping[str, Tensor], about: str) -> str:
    """The SHA-256 of a text, and then of each name and its tensor's bytes."""
    total = hashlib.sha256(about.encode())
    for name, tensor in sorted(tensors.items()):
        total.update(name.encode())
        if tensor.numel():
            total.update(tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return total.hexdigest()


def _recording(constructor: Callable[..., None]) -> Callable[..., None]:
    """A constructor that also keeps its arguments. A subclass's returns last, so those are the ones that stay."""
    signature = inspect.signature(constructor)

    @functools.wraps(constructor)
    def construct(self: Part, *args: Any, **kwargs: Any) -> None:
        constructor(self, *args, **kwargs)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments.update(value)
            else:
                arguments[name] = value.detach() if isinstance(value, Tensor) else value
        vars(self)["_arguments"] = arguments

    return construct


def _digest_module(module: nn.Module) -> str:
    """The fingerprint of any module, from its own description and those of the modules within it."""
    home = type(module).__module__.partition(".")[0]
    about: dict[str, Any] = {"class": type(module).__name__}
    if isinstance(module, Part):
        about["version"] = module.VERSION
        # A setting that is a submodule is counted below.
        about["settings"] = {name: value for name, value in module.settings().items() if name not in module._modules}
    elif home == "torch":
        about["settings"] = module.extra_repr()
    else:
        public = {name: value for name, value in vars(module).items() if name[0] != "_" and name != "training"}
        about["settings"] = {name: value for name, value in public.items() if isinstance(value, _PLAIN)}
    if home not in ("torch", "vvtorch"):
        # Nobody raises a version while trying out an idea, so a user's class is known by its code too.
        about["code"] = _code_of(type(module))
    about["modules"] = {name: child for name, child in module._modules.items() if child is not None}

    saved_buffers = {name: b for name, b in module._buffers.items() if name not in module._non_persistent_buffers_set}
    about["tensors"] = {**module._parameters, **saved_buffers}
    return digest({}, json.dumps(about, sort_keys=True, default=_describe))


def _describe(value: object) -> object:
    """What stands in a fingerprint for a value that JSON cannot write."""
    if isinstance(value, Part):
        return value.fingerprint()
    if isinstance(value, nn.Module):
        return _digest_module(value)
    if isinstance(value, Tensor):
        # A model gives the same output, to rounding, in single and in double precision.
        return digest({"": value.float() if value.is_floating_point() else value}, str(tuple(value.shape)))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if inspect.isfunction(value):
        return _instructions(value.__code__)
    # The default `repr` holds an address, which differs from run to run.
    return type(value).__qualname__ if " at 0x" in repr(value) else repr(value)


def _code_of(kind: type) -> list[object]:
    """The instructions of each method that a class defines or inherits from outside torch and vvtorch."""
    bases = [base for base in kind.__mro__ if base.__module__.partition(".")[0] not in ("torch", "vvtorch")]
    members = [member for base in bases for member in vars(base).values()]
    return [_instructions(inspect.unwrap(member).__code__) for member in members if inspect.isfunction(member)]


def _instructions(code: CodeType) -> list[object]:
    """A function's bytecode, names and constants, without its file and line numbers."""
    constants: list[object] = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constants.append(_instructions(constant))
        elif isinstance(constant, frozenset):
            constants.append(sorted(map(repr, constant)))
        else:
            constants.append(repr(constant))
    return [code.co_code.hex(), code.co_names, constants]
