"""The safetensors file that holds a model. Reading it needs no torch."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from geocrack.core.errors import GeocrackError
from geocrack.networks.integers import QuantisedUNet

_FORMAT_VERSION = 3
_SUFFIX = ".safetensors"
_INTEGERS = "integers."


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    name: str
    network: str
    options: dict[str, Any] = field(default_factory=dict)
    threshold: float = 0.5
    """The probability that a crack must reach, unless the user chooses another."""
    calibration: list[float] | None = None
    """Three numbers that turn a line's probability and length into its confidence."""
    training: dict[str, Any] = field(default_factory=dict)
    card: dict[str, Any] = field(default_factory=dict)
    """What has been measured of these very weights."""
    format_version: int = _FORMAT_VERSION


class ModelFile(NamedTuple):
    description: Description
    weights: dict[str, np.ndarray]
    """The state of a torch module."""
    integers: QuantisedUNet | None

    def write(self, path: Path) -> None:
        integers = self.integers.tensors() if self.integers else {}
        tensors = self.weights | {_INTEGERS + key: each for key, each in integers.items()}
        metadata = {"geocrack": json.dumps(asdict(self.description)), "sha256": _digest(tensors)}
        path.write_bytes(save(tensors, metadata))


def _digest(tensors: dict[str, np.ndarray], version: int = _FORMAT_VERSION) -> str:
    digest = hashlib.sha256()
    for key, tensor in sorted(tensors.items()):
        if version >= 3:  # no torch module checks the names and shapes of the integers
            digest.update(f"{key} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """In version 1, fast-unet had one scale, and no option said so."""
    if stored["format_version"] == 1 and stored["network"] == "fast-unet":
        stored = stored | {"options": {"scales": 1} | stored["options"]}
    return stored | {"format_version": _FORMAT_VERSION}


def shipped() -> dict[str, Path]:
    """The models that come with geocrack, by name."""
    files = (Path(str(file)) for file in resources.files("geocrack.weights").iterdir())
    return {file.stem: file for file in sorted(files) if file.suffix == _SUFFIX}


def locate(model: str | PathLike[str]) -> Path:
    """The file of a shipped model, or the given one."""
    path = shipped().get(str(model), Path(model))
    if not path.is_file():
        remedy = f"Give a {_SUFFIX} file or one of {', '.join(shipped())}"
        raise GeocrackError(path, "no such model", remedy)
    return path


@contextmanager
def opening(model: str | PathLike[str]) -> Iterator[Path]:
    """The model's file, which takes the blame for what goes wrong meanwhile."""
    path = locate(model)
    try:
        yield path
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = "not a geocrack model, or a damaged one"
        raise GeocrackError(path, cause, "Use a file that `geocrack train` wrote") from error


def read(model: str | PathLike[str]) -> ModelFile:
    """A shipped model by its name, or a model file. No code in the file is run."""
    with opening(model) as path, safe_open(path, "np") as file:
        metadata = file.metadata() or {}
        stored = json.loads(metadata["geocrack"])
        if stored["format_version"] > _FORMAT_VERSION:
            raise GeocrackError(path, "a newer geocrack made this model", "Upgrade geocrack")
        description, tensors = Description(**_upgraded(stored)), file.get_tensors()
        if not (
            0 < description.threshold < 1
            and np.isfinite(description.calibration or [0] * 3).sum() == 3
            and metadata.get("sha256") in (None, _digest(tensors, stored["format_version"]))
            and all(np.isfinite(each).all() for each in tensors.values())
        ):
            raise ValueError("its numbers are altered or out of range")
        keys = [key for key in tensors if key.startswith(_INTEGERS)]
        integers = {key.removeprefix(_INTEGERS): tensors.pop(key) for key in keys}
        return ModelFile(
            description, tensors, QuantisedUNet.from_tensors(integers) if keys else None
        )
