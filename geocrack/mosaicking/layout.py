"""The mosaic's grid of pixels, and the one view that each cell of it is taken from.

A cell goes to the view that shows it nearest, most squarely and sharpest. A cell that every view
shows hidden, too obliquely or too coarsely goes to none, and is masked.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import product

import cv2
import numpy as np
from scipy.ndimage import median_filter

from geocrack.core.pixels import CELL_PX, Bytes, Flags, Floats, Ints
from geocrack.mosaicking.scene import Scene, View, unit_lattice
from geocrack.mosaicking.visibility import HIDDEN
from geocrack.mosaicking.workspace import Workspace

TILE_PX = 512
TILE_CELLS = TILE_PX // CELL_PX
Tile = tuple[int, int]
"""A tile's row and column. Tile (0, 0) has the grid's corner at its top left."""

# These were chosen by judgement.
STEEPEST_SLOPE = np.tan(np.radians(30))
"""Past this, the mosaic would shorten lengths on the surface by over 13%."""
_MOST_OBLIQUE_DEG = {"ground": 65, "face": 65, "strip": 85}
"""From the surface's normal. A dashboard camera sees no road at less than 75 degrees."""
_COARSEST = {"ground": 2.5, "face": 2.5, "strip": 2.1}
"""How many times coarser than the views' best parts a part may be."""
_IN_HOLES = 1.5
"""How much coarser still it may be to close a small hole, which would cut a crack in two."""
_EDGE_PX = 12
"""A view's rim is left out, to leave room for a cell's own pixels."""
_NOTICEABLE_BLUR = 1.15
_FOOTPRINT_LATTICE = (40, 40)


@dataclass(frozen=True)
class Grid:
    """Where the mosaic's pixels lie in the scene."""

    corner: tuple[float, float]
    pixel: float

    def places(self, rows: Floats, columns: Floats) -> Floats:
        """Return the x and y of the centres of cells."""
        cells = np.stack(np.broadcast_arrays(columns + 0.5, -0.5 - rows), axis=-1)
        return cells * CELL_PX * self.pixel + self.corner

    def cells(self, xy: Floats) -> Floats:
        """Return the rows and columns of (n, 2) places, with their fractions."""
        return (xy - self.corner)[:, ::-1] * (-1, 1) / (CELL_PX * self.pixel)


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    """Which view draws each cell."""

    grid: Grid
    choices: dict[Tile, Ints]
    """For each tile that holds anything, each cell's index in the scene's views, or -1.

    It has one more row and column than the tile, which belong to the next tiles.
    """
    resolution_px: float
    """How many of the mosaic's pixels one of a picture's covers at most, in 90% of the cells."""
    hidden_share: float
    """The share of the cells within the views' reach that are masked as off the surface."""

    def is_drawn(self, xy: Floats) -> Flags:
        """Return which of (n, 2) places lie in a cell that is not masked."""
        tiles, cells = np.divmod(np.floor(self.grid.cells(xy)).astype(int), TILE_CELLS)
        choices = (self.choices.get(tuple(tile)) for tile in tiles.tolist())
        return np.array(
            [x is not None and x[tuple(at)] >= 0 for x, at in zip(choices, cells, strict=True)]
        )


def own_pixel(scene: Scene) -> tuple[float, float] | None:
    """Return the side of the views' best pixels on the surface, and their longest side.

    They differ in an oblique view. None means that no view looks at the surface squarely enough.
    """
    sides = []
    for view in scene.views[:: max(1, len(scene.views) // 50)]:
        _, shortest, longest = _footprint(scene, view)
        if len(longest):
            sides.append(np.percentile([np.sqrt(shortest * longest), longest], 10, axis=1))
    return tuple(np.median(sides, axis=0).tolist()) if sides else None


def lay_out(
    scene: Scene, hidden: list[Bytes], pixel: float, best_side: float, workspace: Workspace
) -> Layout:
    """Choose the views for a mosaic with this `pixel`. `best_side` is from `own_pixel`."""
    coarsest = _COARSEST[scene.kind] * best_side
    reaches = np.array([_reach(scene, view, coarsest) for view in scene.views])
    corner = np.nanmin(reaches[:, 0, 0]), np.nanmax(reaches[:, 0, 1])
    grid = Grid(tuple((np.round(np.divide(corner, pixel)) * pixel).tolist()), pixel)
    candidates = defaultdict(list)
    for index in np.flatnonzero(np.isfinite(reaches[:, 0, 0])).tolist():
        (top, left), (bottom, right) = (
            (grid.cells(reaches[index]) // TILE_CELLS).astype(int).tolist()
        )
        for tile in product(range(max(top, 0), bottom + 1), range(max(left, 0), right + 1)):
            candidates[tile].append(index)
    blur = np.array([view.blur for view in scene.views])
    usual_blur = median_filter(blur, 9, mode="mirror")
    penalties = np.maximum(blur / usual_blur / _NOTICEABLE_BLUR, 1) ** 3
    choose = partial(_choose, scene, hidden, penalties, grid, coarsest)
    chosen = workspace.map(choose, len(candidates), candidates, candidates.values())
    choices = {}
    sides: list[Floats] = [np.zeros(0)]
    reached = 0
    for tile, (choice, longest, in_reach) in zip(candidates, chosen, strict=True):
        reached += in_reach
        if (choice[:-1, :-1] >= 0).any():
            choices[tile] = choice
            sides.append(longest[choice >= 0][::29])
    drawn = sum(int((choice >= 0).sum()) for choice in choices.values())
    coarse_px = np.percentile(np.concatenate(sides), 90) / pixel if choices else 1
    return Layout(
        grid=grid,
        choices=choices,
        resolution_px=max(1.0, float(coarse_px)),
        hidden_share=max(0, 1 - drawn / max(reached, 1)),
    )


def _footprint(scene: Scene, view: View) -> tuple[Floats, Floats, Floats]:
    """Points of the surface all over a view, and the shortest and longest side of a pixel there."""
    lattice = unit_lattice(*_FOOTPRINT_LATTICE)
    pixels = lattice * view.lens.size
    points, *beside = (scene.surface.seen_at(view, pixels + x) for x in ((0, 0), (1, 0), (0, 1)))
    is_usable = _cosine(view, points) > np.cos(np.radians(_MOST_OBLIQUE_DEG[scene.kind]))
    if scene.fixed_parts is not None:
        is_usable &= _looked_up(scene.fixed_parts, lattice) == 0
    shortest, longest = _stretches(*((each - points)[is_usable] for each in beside))
    return points[is_usable], shortest, longest


def _reach(scene: Scene, view: View, coarsest: float) -> Floats:
    """The top left and bottom right of what a view may draw, or NaN if it may draw nothing."""
    points, _, longest = _footprint(scene, view)
    xy = points[longest < _IN_HOLES * coarsest, :2]
    if not len(xy):
        return np.full((2, 2), np.nan)
    margin = 0.03 * np.ptp(xy, axis=0).max()
    (left, bottom), (right, top) = xy.min(axis=0) - margin, xy.max(axis=0) + margin
    return np.array([(left, top), (right, bottom)])


def _choose(
    scene: Scene,
    hidden: list[Bytes],
    penalties: Floats,
    grid: Grid,
    coarsest: float,
    tile: Tile,
    candidates: list[int],
) -> tuple[Ints, Floats, int]:
    """A tile's choices, the longest side of their pixels, and the count of cells within reach."""
    rows, columns = (np.arange(TILE_CELLS + 1.0) + TILE_CELLS * each for each in tile)
    xy = grid.places(rows[:, None], columns)
    points = scene.surface.points(xy)
    is_level = scene.surface.slope(xy) < STEEPEST_SLOPE
    choice = np.full(is_level.shape, -1, np.int32)
    lowest_cost = np.full(is_level.shape, np.inf)
    sides = np.zeros(is_level.shape)
    in_reach = np.zeros(is_level.shape, bool)
    for index in candidates:
        view = scene.views[index]
        pixels = view.project(points)
        size = view.lens.size
        is_usable = (np.abs(pixels - size / 2) < size / 2 - _EDGE_PX).all(axis=-1)
        if not is_usable.any():
            continue
        cosine = _cosine(view, points)
        with np.errstate(divide="ignore"):
            longest = CELL_PX * grid.pixel / _stretches(*np.gradient(pixels, axis=(0, 1)))[0]
        is_usable &= cosine > np.cos(np.radians(_MOST_OBLIQUE_DEG[scene.kind]))
        is_usable &= longest < _IN_HOLES * coarsest
        if scene.fixed_parts is not None:
            is_usable &= _looked_up(scene.fixed_parts, pixels / size) == 0
        in_reach |= is_usable & (longest < coarsest)
        doubt = _looked_up(hidden[index], pixels / size)
        is_usable &= is_level & (doubt < HIDDEN)
        cost = np.linalg.norm(points - view.centre, axis=-1) / view.lens.focal_px
        cost *= penalties[index] * (1.0 + doubt) / np.abs(cosine)
        is_better = is_usable & (cost < lowest_cost)
        choice[is_better] = index
        lowest_cost[is_better] = cost[is_better]
        sides[is_better] = longest[is_better]
    is_fine = ((choice >= 0) & (sides < coarsest)).view(np.uint8)
    is_fine = cv2.morphologyEx(is_fine, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)) & (choice >= 0)
    choice[cv2.morphologyEx(is_fine, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) == 0] = -1
    return choice, sides, int(in_reach.sum())


def _cosine(view: View, points: Floats) -> Floats:
    """The cosine of the angle at which a view sees the surface."""
    towards_camera = view.centre - points
    return towards_camera[..., 2] / np.linalg.norm(towards_camera, axis=-1)


def _stretches(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The smaller and larger singular value of the 2 x 2 matrices that have these two columns."""
    a, c, b, d = first[..., 0], first[..., 1], second[..., 0], second[..., 1]
    turning, mirroring = np.hypot(a + d, c - b) / 2, np.hypot(a - d, c + b) / 2
    return np.abs(turning - mirroring), turning + mirroring


def _looked_up(image: Bytes, places: Floats) -> Bytes:
    """An image's nearest values at `places`, which run from 0 to 1 across it."""
    x, y = np.moveaxis(np.clip(np.nan_to_num(places), 0, 0.9999) * image.shape[::-1], -1, 0)
    return image[y.astype(int), x.astype(int)]
