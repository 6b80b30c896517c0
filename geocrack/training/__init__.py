"""Fits and scores a network. It takes arrays, so it runs on a GPU host that has no GDAL."""

from geocrack.training.label_mask import Anywhere, Example, Mark, OnRejected, Spooled
from geocrack.training.loop import Effort, crop_px_of, fit
from geocrack.training.metrics import Overlap
from geocrack.training.quantising import quantised, sample_crops
from geocrack.training.recipe import Group, Recipe, load_recipe, shipped_recipes
from geocrack.training.sampling import Labelled, Overlaid, Pictures, Reused, Source

__all__ = [
    "Anywhere",
    "Effort",
    "Example",
    "Group",
    "Labelled",
    "Mark",
    "OnRejected",
    "Overlaid",
    "Overlap",
    "Pictures",
    "Recipe",
    "Reused",
    "Source",
    "Spooled",
    "crop_px_of",
    "fit",
    "load_recipe",
    "quantised",
    "sample_crops",
    "shipped_recipes",
]
