"""The safetensors file that holds a model. Reading it needs no torch, and runs no code in it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath, user_path
from geocrack.networks.int8 import QuantisedUNet

FORMAT_VERSION = 4
"""Version 4 may have the coverage head and the early exit, and is otherwise as version 3."""
_OLDEST_FORMAT_VERSION = 3
_SUFFIX = ".safetensors"
_QUANTISED_PREFIX = "integers."


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    """What a model file says of its weights. It is stored as JSON in the file's metadata."""

    name: str
    network: str
    """The architecture, as `networks.build` names it."""
    options: dict[str, Any] = field(default_factory=dict)
    """The keywords that `networks.build` was given."""
    threshold: float = 0.5
    """The probability that a crack must reach, unless the user chooses another."""
    calibration: list[float] | None = None
    """Three numbers that turn a crack's probability and length into its confidence."""
    training: dict[str, Any] = field(default_factory=dict)
    """How the weights were trained."""
    card: dict[str, Any] = field(default_factory=dict)
    """What has been measured of these very weights."""
    format_version: int = FORMAT_VERSION


class ModelFile(NamedTuple):
    """The contents of a model file, as NumPy arrays."""

    description: Description
    weights: dict[str, np.ndarray]
    """The `state_dict` of the torch module."""
    quantised: QuantisedUNet | None

    def write(self, path: Path) -> None:
        """Write it, with a checksum of the tensors."""
        quantised = self.quantised.tensors() if self.quantised else {}
        tensors = self.weights | {_QUANTISED_PREFIX + key: each for key, each in quantised.items()}
        metadata = {"geocrack": json.dumps(asdict(self.description)), "sha256": _digest(tensors)}
        path.write_bytes(save(tensors, metadata))


def shipped() -> dict[str, Path]:
    """Return the files of the models that come with geocrack, by name."""
    files = (Path(str(file)) for file in resources.files("geocrack.weights").iterdir())
    return {file.stem: file for file in sorted(files) if file.suffix == _SUFFIX}


def locate(model: UserPath) -> Path:
    """Return the file of a model that is given by its path, or by its name if it is shipped."""
    path = shipped().get(str(model), user_path(model))
    if not path.is_file():
        remedy = f"Give a {_SUFFIX} file or one of {', '.join(shipped())}"
        raise GeocrackError(path, "no such model", remedy)
    return path


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn any error in making sense of a model file into one clear `GeocrackError`."""
    try:
        yield
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = "not a geocrack model, or a damaged one"
        raise GeocrackError(path, cause, "Use a file that `geocrack train` wrote") from error


def read(model: UserPath) -> ModelFile:
    """Read and check a model that is given by its path, or by its name if it is shipped."""
    path = locate(model)
    with reporting_damage(path), safe_open(path, "np") as file:
        metadata = file.metadata() or {}
        stored = json.loads(metadata["geocrack"])
        _check_version(path, stored)
        description = Description(**stored)
        tensors = file.get_tensors()
        _check_numbers(description, tensors, metadata.get("sha256"))
        weights = {k: v for k, v in tensors.items() if not k.startswith(_QUANTISED_PREFIX)}
        int8 = {k.removeprefix(_QUANTISED_PREFIX): tensors[k] for k in tensors if k not in weights}
        return ModelFile(description, weights, QuantisedUNet.from_tensors(int8) if int8 else None)


def _check_version(path: Path, stored: dict[str, Any]) -> None:
    version = stored["format_version"]
    if version > FORMAT_VERSION:
        raise GeocrackError(path, "a newer geocrack made this model", "Upgrade geocrack")
    remedy = "Train it again with `geocrack train`, or use a model that `geocrack models` lists"
    if version < _OLDEST_FORMAT_VERSION:
        raise GeocrackError(path, f"its format (version {version}) is too old to be read", remedy)
    if dict(stored.get("options", {})).get("scales") == 1:
        raise GeocrackError(path, "fast-unet no longer runs with scales = 1", remedy)


def _check_numbers(
    description: Description, tensors: dict[str, np.ndarray], checksum: str | None
) -> None:
    if not (
        0 < description.threshold < 1
        and np.isfinite(description.calibration or [0] * 3).sum() == 3
        and checksum in (None, _digest(tensors))
        and all(np.isfinite(each).all() for each in tensors.values())
    ):
        raise ValueError("its numbers are altered or out of range")


def _digest(tensors: dict[str, np.ndarray]) -> str:
    """Hash the names, types and shapes too, since no torch module checks the int8 tensors'."""
    digest = hashlib.sha256()
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
