"""Recipes: what a training learns from and how. They are TOML files, such as those beside this."""

import tomllib
from dataclasses import dataclass, field
from fnmatch import fnmatch
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from geocrack.core.errors import GeocrackError, UsageError

Role = Literal["outline", "brush", "line", "sound", "hidden", "mixed", "unlabelled"]
"""What is known of a picture.

With a mask: it is the cracks' `outline`, a loose `brush` stroke over them, or their centre `line`.
Without cracks: a `sound` built surface, `hidden` ground such as trees or soil, or a `mixed` scene.
An `unlabelled` one may have cracks, and is used only with a teacher.
"""
Term = Literal[
    "thin", "entropy", "dice", "mse", "focal_dice", "cells",
    "teacher_crack", "teacher_thin", "teacher_soft", "teacher_cells",
]  # fmt: skip
"""A part of the loss."""
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]

_strict = with_config(ConfigDict(extra="forbid"))


@_strict
@dataclass(frozen=True, slots=True, kw_only=True)
class Group:
    match: list[str]
    role: Role
    share: float
    """Of all crops."""
    background_weight: float = 1.0
    draw_on: bool = False
    """Whether drawn scenes use these pictures as textures too."""

    @property
    def needs_masks(self) -> bool:
        return self.role in ("outline", "brush", "line")


@_strict
@dataclass(frozen=True, slots=True, kw_only=True)
class Frozen:
    """A first phase, in which the encoder does not learn."""

    share: Share
    """Of the whole run."""
    learning_rate: Positive
    batch: Annotated[int, Field(gt=0)]


@_strict
@dataclass(frozen=True, slots=True, kw_only=True)
class Recipe:
    name: str
    from_scratch: bool
    """Whether it builds `network` with `options` when no model is given to start from."""
    network: str = "fast-unet"
    options: dict[str, Any] = field(default_factory=dict)
    imagenet: bool = False
    """Whether a network that is built gets its encoder's published weights."""

    minutes: Positive | None = None
    epochs: Positive = 50
    """The length of a run that has no `minutes`."""
    optimiser: Literal["muon", "adam"] = "muon"
    """Muon's rate warms up and then falls to zero. Adam's is constant, as in the papers."""
    learning_rate: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    frozen: Frozen | None = None
    loss: Annotated[dict[Term, Positive], Field(min_length=1)] = field(
        default_factory=lambda: {"thin": 1.0, "cells": 1.0}
    )
    teacher: str | None = None
    """The model that the `teacher_` terms imitate, or the shipped recipe that trains it first.

    By default it is the model started from.
    """

    validation: Annotated[float, Field(gt=0, lt=1)]
    """The share of labelled pictures that is held out."""
    drawn: Share = 0
    """The share of crops that come from drawn scenes."""
    close_ups: Share = 0
    """The share of crops that are enlarged 1.5 to 4.5 times, so that coarse texture is familiar."""
    overlaid: Share = 0
    """With `groups` and a teacher: the share of crops that lay real cracks over a drawn scene."""
    hard_negatives: Share = 0
    """The share of each batch that repeats crops on which the network raised a false alarm."""
    groups: list[Group] = field(default_factory=list)
    """For a known collection of sets. With none, all labels are learnt as they are."""
    crop_px: Annotated[int, Field(ge=64, le=2048, multiple_of=16)] = 192
    """For fast-unet. The other networks learn at their own `tile_px`."""
    batch: Annotated[int, Field(gt=0)] = 16

    @property
    def learns(self) -> bool:
        return bool(self.learning_rate or self.frozen)

    @property
    def imitates_cracks(self) -> bool:
        return any(term.startswith("teacher_") for term in self.loss.keys() - {"teacher_cells"})

    def group_of(self, picture: Path) -> Group | None:
        name = picture.absolute().as_posix()
        return next((g for g in self.groups if any(fnmatch(name, m) for m in g.match)), None)


def shipped_recipes() -> dict[str, Path]:
    return {file.stem: file for file in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}


def load_recipe(recipe: str | PathLike[str]) -> Recipe:
    """A shipped recipe by its name, or a file. Its key `base` names a shipped one to build on."""
    path = shipped_recipes().get(str(recipe), Path(recipe))
    if not path.is_file():
        remedy = f"Give a TOML file or one of {', '.join(shipped_recipes())}"
        raise UsageError("--recipe", f"there is no recipe {str(recipe)!r}", remedy)
    try:
        return TypeAdapter(Recipe).validate_python(_table(path) | {"name": path.stem})
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    except (ValueError, OSError) as error:
        cause = f"it cannot be read as a recipe ({error})"
    raise GeocrackError(path, cause, "See the recipes in docs/training.md")


def _table(path: Path) -> dict[str, Any]:
    table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if "base" not in table:
        return table
    name = str(table.pop("base"))
    if name not in shipped_recipes():
        raise ValueError(f"its base {name!r} is not a shipped recipe")
    base = _table(shipped_recipes()[name])
    return base | table | {"options": base.get("options", {}) | dict(table.get("options", {}))}
