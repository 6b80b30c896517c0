"""The skeleton seen as branches: the stretches between tips and junctions."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs, largest, unit
from geocrack.tracing import graph
from geocrack.tracing.fragments import VertexKind, positions


class Branches:
    """A skeleton cut at its tips and junctions, with each branch's length, width and probability.

    Branch i has ends 2i and 2i + 1, so `end >> 1` is an end's branch and `end ^ 1` its other end.
    An item is one vertex of one branch: items are laid out branch after branch, as `runs`
    describes.
    """

    def __init__(self, vertices: NDArray[np.void], xy: Floats, links: Ints) -> None:
        self.vertices, self.xy, self.links = vertices, xy, links
        self.degree = graph.degrees(links, len(xy))
        self.vertex, self.runs = graph.chains(links, self.degree == 2)
        self.node = self.vertex[self.runs.ends]
        """The vertex at each end."""
        self.is_tip: Flags = self.degree[self.node] == 1
        self.is_junction: Flags = self.degree[self.node] > 2
        self.points = xy.take(self.vertex, axis=0)
        self.along = self.runs.along(self.points)
        self.length = self.along[self.runs.last]

    @classmethod
    def of(cls, vertices: NDArray[np.void], links: Ints) -> "Branches":
        """Return the branches of a graph whose vertices lie where they were traced."""
        return cls(vertices, positions(vertices), links)

    def __len__(self) -> int:
        return len(self.runs)

    def relinked(self, links: Ints) -> "Branches":
        """Return the branches that the same vertices make with other links."""
        return Branches(self.vertices, self.xy, graph.sorted_links(links))

    def links_to(self, items: Flags) -> Ints:
        """Return the link from each marked item to the item before it."""
        item = np.flatnonzero(items & (self.runs.rank > 0))
        return np.column_stack([self.vertex[item - 1], self.vertex[item]])

    def links_of(self, chosen: Flags) -> Ints:
        """Return the links that make up the marked branches."""
        return self.links_to(chosen[self.runs.owner])

    def without(self, dropped: Flags) -> "Branches":
        """Return the skeleton without the marked branches, or this one if none is marked."""
        return self.relinked(self.links_of(~dropped)) if dropped.any() else self

    def field(self, name: str) -> Floats:
        """Return a field of `VERTEX` for each item."""
        return self.vertices[name][self.vertex].astype(float)

    @cached_property
    def is_plain(self) -> Flags:
        """The items that were read across, and lie between their branch's ends."""
        plain = self.vertices["kind"][self.vertex] == VertexKind.PLAIN
        plain[self.runs.ends] = False
        return plain

    @cached_property
    def outline_px(self) -> Floats:
        """The usual width of each branch's band. The harmonic mean ignores flares at forks."""
        inverse = 1 / np.maximum(self.field("outline_px"), 1)
        plain = self.runs.mean(inverse, self.is_plain)
        return 1 / np.where(np.isnan(plain), self.runs.mean(inverse), plain)

    @cached_property
    def probability(self) -> Floats:
        """Each branch's mean, from 0 to 1, without the junctions that it shares."""
        values = self.field("probability") / 255
        return self.runs.mean(values, np.where(self.degree[self.vertex] > 2, 0.01, 1))

    @cached_property
    def strength(self) -> Floats:
        """A score for choosing between two routes: the sure, wide and short one is the crack."""
        return self.probability * self.outline_px / np.sqrt(self.length + self.outline_px)

    @cached_property
    def radius_px(self) -> Floats:
        """At each end, half the width of the band that it lies in."""
        own = np.repeat(self.outline_px, 2)
        at_node = self.vertices["outline_px"][self.node].astype(float)
        is_fork = self.vertices["kind"][self.node] == VertexKind.FORK
        widest = largest(self.node, own, len(self.xy))[self.node]
        return np.where(self.is_junction, np.where(is_fork, at_node, widest), own) / 2

    @cached_property
    def widest_px(self) -> Floats:
        """At each end, the widest branch that meets there. A stub says little of its width."""
        widths = np.repeat(np.minimum(self.outline_px, self.length / 2), 2)
        return largest(self.node, widths, len(self.xy))[self.node]

    @cached_property
    def network(self) -> Ints:
        """For each branch, the number of the set of connected cracks that it belongs to."""
        return graph.link_groups(self.node.reshape(-1, 2))

    def inward(self, distance: Floats) -> Floats:
        """Return the point at a distance from each end, along its branch."""
        branch, is_last = np.divmod(np.arange(len(self.node)), 2)
        distance = np.where(is_last, self.length[branch] - distance, distance)
        return self.runs.points_at(self.points, self.along, branch, distance)

    def approach(self, skip_px: Floats, base_px: Floats | float = 8) -> tuple[Floats, Floats]:
        """A point near each end, and the direction in which the branch comes up to that end.

        The last `skip_px` are left out, since thinning bends them.
        """
        length = np.repeat(self.length, 2)
        skip_px = np.minimum(skip_px, length / 3)
        near = self.inward(skip_px)
        base = np.maximum(base_px, np.repeat(self.outline_px, 2))
        return near, unit(near - self.inward(skip_px + base))


def at_either_end(flags: Flags) -> Flags:
    """For each branch, whether one of its ends is marked."""
    return flags[::2] | flags[1::2]


def at_both_ends(flags: Flags) -> Flags:
    """For each branch, whether both of its ends are marked."""
    return flags[::2] & flags[1::2]


def pairs_at_nodes(node: Ints, ends: Ints) -> Ints:
    """Return every pair of `ends` that meet at one vertex, given the vertex of each end."""
    ends = ends[np.argsort(node[ends], kind="stable")]
    later = Runs(np.searchsorted(node[ends], node[ends], "right") - np.arange(len(ends)) - 1)
    return np.column_stack([ends[later.owner], ends[later.owner + later.rank + 1]])
