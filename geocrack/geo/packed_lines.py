"""Lines at rest, in a quarter of the memory that they take as geometries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Geometries, Points, as_points, as_xy


@dataclass(frozen=True)
class PackedLines:
    """Indexing it with rows gives their LineStrings."""

    starts: Points
    vertices: Points
    """From each line's start, in single precision: 0.01 mm on a line of 100 m."""
    runs: Runs

    @classmethod
    def of(cls, lines: Geometries) -> "PackedLines":
        points = as_points(shapely.get_coordinates(lines))
        runs = Runs(shapely.get_num_coordinates(lines))
        starts = points[runs.first]
        return cls(starts, (points - np.repeat(starts, runs.sizes)).astype(np.complex64), runs)

    @classmethod
    def joined(cls, parts: Sequence["PackedLines"]) -> "PackedLines":
        columns = zip(*((p.starts, p.vertices, p.runs.sizes) for p in parts), strict=True)
        starts, vertices, sizes = map(np.concatenate, columns)
        return cls(starts, vertices, Runs(sizes))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Ints) -> Geometries:
        vertex, runs = self.runs.gather(rows)
        xy = as_xy(self.starts[rows][runs.owner] + self.vertices[vertex])
        return shapely.linestrings(xy, indices=runs.owner, out=np.empty(len(rows), object))

    def take(self, rows: Ints) -> "PackedLines":
        vertex, runs = self.runs.gather(rows)
        return PackedLines(self.starts[rows], self.vertices[vertex], Runs(runs.sizes))

    def moved(self, factor: complex, shift: complex) -> "PackedLines":
        vertices = self.vertices * np.complex64(factor)
        return replace(self, starts=self.starts * factor + shift, vertices=vertices)

    @property
    def bounds(self) -> Floats:
        """As `shapely.bounds`."""
        axes = (self.starts.real, self.vertices.real), (self.starts.imag, self.vertices.imag)
        return np.column_stack(
            [
                start + extreme.reduceat(steps, self.runs.first)
                for extreme in (np.minimum, np.maximum)
                for start, steps in axes
            ]
        )
