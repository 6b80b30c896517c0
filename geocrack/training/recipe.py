"""Recipes: what a training learns from, and how. Each is a TOML file, as in `recipes/`."""

import tomllib
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.text import read_text

Role = Literal[
    "outline", "brush", "line", "speckle", "sound", "hidden", "mixed", "unlabelled", "pattern"
]
"""What is known of an image.

With a mask: it is the cracks' `outline`, a loose `brush` stroke over them, or their centre `line`.
A `speckle` of marks misses too much to teach single cracks, and shows only where patterns are.
Without cracks: a `sound` built surface, `hidden` ground such as trees or soil, or a `mixed` scene.
An `unlabelled` one may have cracks, and is used only with a teacher. A `pattern` is all cracked.
"""
LossTerm = Literal[
    "thin", "entropy", "dice", "mse", "focal_dice", "cells", "probes",
    "teacher_crack", "teacher_thin", "teacher_soft", "teacher_cells",
]  # fmt: skip
"""A part of the loss. `geocrack.training.losses` defines each."""
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]

_strict = with_config(ConfigDict(extra="forbid"))


@_strict
@dataclass(frozen=True, slots=True, kw_only=True)
class ImageGroup:
    """Images of a collection that are labelled in the same way."""

    match: list[str]
    """Patterns of the images' paths, such as "*/asphalt/*"."""
    role: Role
    share: float
    """The share of all crops that come from these images."""
    background_weight: float = 1.0
    """The weight of unlabelled pixels in the loss. Lower it where cracks were missed."""
    draw_on: bool = False
    """Whether synthetic scenes use these images as textures too."""
    all_surface: bool = False
    """Whether they show nothing but a built surface."""
    blocks: bool | None = None
    """Whether they all show block paving, tiles or masonry, or none does. None if that varies."""

    @property
    def needs_masks(self) -> bool:
        """Whether each of its images must have a mask."""
        return self.role in ("outline", "brush", "line", "speckle")


@_strict
@dataclass(frozen=True, slots=True, kw_only=True)
class FrozenPhase:
    """A first phase, in which the encoder does not learn."""

    share: Share
    """The share of the whole run that it takes."""
    learning_rate: Positive
    batch: Annotated[int, Field(gt=0)]


@_strict
@dataclass(frozen=True, slots=True, kw_only=True)
class Recipe:
    """The settings of a training. Apart from `name`, each field is a key of the TOML file."""

    name: str
    from_scratch: bool
    """Whether it builds `network` with `options` when no model is given to start from."""
    network: str = "fast-unet"
    options: dict[str, Any] = field(default_factory=dict)
    imagenet: bool = False
    """Whether a network that is built gets its encoder's published weights."""
    add_coverage_head: bool = False
    """Whether a fast-unet that lacks the coverage head is given one."""

    minutes: Positive | None = None
    epochs: Positive = 50
    """The length of a run that has no `minutes`."""
    optimiser: Literal["muon", "adam"] = "muon"
    """Muon's rate warms up and then falls to zero. Adam's is constant, as in the papers."""
    learning_rate: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    crack_rate: Annotated[float, Field(ge=0, le=1)] = 1
    """The share of `learning_rate` for all but the cell head. With 0, the cracks stay the same."""
    frozen: FrozenPhase | None = None
    loss: Annotated[dict[LossTerm, Positive], Field(min_length=1)] = field(
        default_factory=lambda: {"thin": 1.0, "cells": 1.0}
    )
    teacher: str | None = None
    """The model that the `teacher_` terms imitate, or the shipped recipe that trains it first.

    If it is left out or empty, it is the model started from.
    """

    validation: Annotated[float, Field(gt=0, lt=1)]
    """The share of labelled images that is held out."""
    keep: Literal["best", "last"] = "best"
    """Which model is written. Held-out cracks say nothing of a cell head, so that needs "last"."""
    degraded: Share = 0
    """The share of crops that are shaded, darkened or blurred. A teacher sees them clean."""
    pale: Share = 0
    """The share of crops whose cracks are filled with pale dust. A teacher sees them dark."""
    drawn: Share = 0
    """The share of crops that come from synthetic scenes."""
    close_ups: Share = 0
    """The share of crops that are enlarged 1.5 to 4.5 times, so that coarse texture is familiar."""
    overlaid: Share = 0
    """With `groups` and a teacher: the share of crops with real cracks on a synthetic scene."""
    hard_negatives: Share = 0
    """The share of each batch that repeats crops on which the network raised a false alarm."""
    groups: list[ImageGroup] = field(default_factory=list)
    """For a known collection of data sets. With none, all labels are learnt as they are."""
    crop_px: Annotated[int, Field(ge=64, le=2048, multiple_of=16)] = 192
    """The side of a crop for fast-unet. The other networks learn at their own `tile_px`."""
    batch: Annotated[int, Field(gt=0)] = 16

    @property
    def imitates_cracks(self) -> bool:
        """Whether its loss needs a teacher's crack probabilities."""
        return any(term.startswith("teacher_") for term in self.loss.keys() - {"teacher_cells"})

    def group_of(self, image: Path) -> ImageGroup | None:
        """The first group that matches the path of `image`, if any."""
        name = image.absolute().as_posix()
        for group in self.groups:
            if any(fnmatch(name, pattern) for pattern in group.match):
                return group
        return None


def shipped_recipes() -> dict[str, Path]:
    """The files of the recipes that come with geocrack, by name."""
    return {file.stem: file for file in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}


def load_recipe(recipe: UserPath) -> Recipe:
    """Load a shipped recipe by name, or a file, whose key `base` may name one to build on."""
    path = shipped_recipes().get(str(recipe), user_path(recipe))
    if not path.is_file():
        remedy = f"Give a TOML file or one of {', '.join(shipped_recipes())}"
        raise UsageError("--recipe", f"there is no recipe {str(recipe)!r}", remedy)
    try:
        return TypeAdapter(Recipe).validate_python(_read_with_base(path) | {"name": path.stem})
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    except (ValueError, TypeError) as error:
        cause = f"it cannot be read as a recipe ({error})"
    raise GeocrackError(path, cause, "See the recipes in docs/guides/training.md")


def _read_with_base(path: Path) -> dict[str, Any]:
    table = tomllib.loads(read_text(path))
    if "base" not in table:
        return table
    name = str(table.pop("base"))
    if name not in shipped_recipes():
        remedy = f"Use one of {', '.join(shipped_recipes())}"
        raise GeocrackError(path, f"its base {name!r} is not a recipe of geocrack's", remedy)
    base = _read_with_base(shipped_recipes()[name])
    options = base.get("options", {}) | dict(table.get("options", {}))
    return base | table | {"options": options}
