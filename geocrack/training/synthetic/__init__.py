"""Synthetic scenes: cracks of known size, and their look-alikes, drawn on sound surfaces.

`scenes` puts a scene together on a `canvas`, from the bottom up: `surfaces`, `paving`,
`lookalikes`, cracks (`paths` says where they run, `cracks` and `relief` how they look) and
`occluders`. Then `camera` photographs it. Light is linear, sizes are in pixels, angles are in
radians, and points are (x, y).

The ranges and shares in this package were chosen by judgement, guided by the model's failures on
validation images. A seed always gives the same scene, so keep the order of the calls to `rng`.
"""

from geocrack.training.synthetic.scenes import SceneGenerator

__all__ = ["SceneGenerator"]
