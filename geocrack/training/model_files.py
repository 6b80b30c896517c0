"""The files of a model in training: its output, its checkpoint, and its form as stored."""

import hashlib
import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from geocrack import networks
from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Bytes
from geocrack.networks import Model
from geocrack.results.disk import atomic_file, retry_while_locked
from geocrack.training.batches import BatchMaker
from geocrack.training.dataset import DatasetSplit
from geocrack.training.early_exit import with_early_exit
from geocrack.training.loop import Trainer
from geocrack.training.quantising import quantise
from geocrack.training.selection import Validator

CALIBRATION_BATCHES = 32
"""Batches of 8 crops that set a model's 8-bit ranges. As few as 6 cost 0.01 of centre-line IoU."""

_ANOTHER_OUTPUT = "Choose another --output"


def check_model_output(path: Path, overwrite: bool) -> None:
    """Refuse to write a model at `path` unless that is free, or is a model to be overwritten."""
    if path.is_dir():
        raise GeocrackError(path, "it is a folder", "Name a file, such as my.safetensors")
    if not os.access(path.parent, os.W_OK):
        raise GeocrackError(path, "its folder does not exist or cannot be written", _ANOTHER_OUTPUT)
    if not path.exists():
        return
    if not overwrite:
        raise GeocrackError(path, "it exists", "Add --overwrite, or choose another --output")
    try:
        networks.read(path.absolute())
    except GeocrackError as error:
        cause = "it is not a model that geocrack can open, and --overwrite replaces nothing else"
        raise GeocrackError(path, cause, _ANOTHER_OUTPUT) from error


def as_stored(model: Model, batches: BatchMaker, draft: Path) -> Model | None:
    """The model as its file will hold it, so that what is scored is what the user gets.

    It passes through the file `draft`, which rounds its weights, and a fast-unet is quantised on
    crops like those of `batches`. Returns None if the training has diverged.
    """
    try:
        model.save(draft)
        stored = networks.load(draft)
        if not isinstance(stored.network, networks.FastUNet):
            return stored
        crops = calibration_crops(batches)
        quantised = quantise(stored.network, map(torch.from_numpy, crops))
        quantised = with_early_exit(quantised, np.concatenate(crops))
        replace(stored, quantised=quantised).save(draft)
        return networks.load(draft)
    except (GeocrackError, torch.linalg.LinAlgError):
        return None


def calibration_crops(batches: BatchMaker) -> list[Bytes]:
    """Return batches of (N, H, W, 3) crops like those that a model is trained on."""
    make_batch = replace(batches, crop_px=256, size=8, with_probes=False)
    return [make_batch(number)["rgb"] for number in range(CALIBRATION_BATCHES)]


class Checkpoint:
    """The file beside `output` from which an interrupted training goes on.

    Its name holds a digest of the data and of `settings`, so that only the same run finds it.
    """

    def __init__(self, output: Path, dataset: DatasetSplit, settings: Sequence[object]) -> None:
        # Labels that were given as a table have no file.
        files = [(file.name, file.stat().st_size) for file in dataset.files if file.exists()]
        digest = hashlib.sha256(repr((files, dataset.area_px, settings)).encode())
        for tile in dataset.held_out:
            digest.update(tile.label_mask.tobytes())
        self.path = output.with_name(f"{output.stem}.{digest.hexdigest()[:8]}.checkpoint")

    def save(self, trainer: Trainer, validator: Validator) -> None:
        """Store the state of both, whole or not at all."""
        with atomic_file(self.path) as draft, draft.open("wb") as file:
            torch.save([trainer.state_dict(), validator.state_dict()], file)

    def restore(self, trainer: Trainer, validator: Validator) -> None:
        """Put both back as they were stored. No code in the file is run."""
        try:
            trainers, validators = torch.load(self.path, map_location="cpu", weights_only=True)
            trainer.load_state_dict(trainers)
            validator.load_state_dict(validators)
        except (pickle.PickleError, EOFError, OSError, RuntimeError, KeyError, ValueError) as error:
            remedy = "Delete it to train from the beginning"
            raise GeocrackError(self.path, "this checkpoint is damaged", remedy) from error

    def delete(self) -> None:
        """Delete it if that can be done. One that is left behind does no harm."""
        with suppress(OSError):
            retry_while_locked(self.path.unlink)
