"""Training, scoring and exporting models.

`run` takes a training from start to end: `labels` reads what the user gave, `dataset` splits it,
`batches` draws augmented crops from the `sources`, `loop` learns from them, and `selection` keeps
the model that scores best in `evaluation`. `reports` writes what the user sees.

Worker processes import this package to make batches, so it must not import torch itself.
"""

from geocrack.training.recipe import Recipe, load_recipe

__all__ = ["Recipe", "load_recipe"]
