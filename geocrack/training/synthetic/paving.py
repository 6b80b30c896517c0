"""Block paving, setts and tiles, whose joints are not cracks.

A bond takes ground coordinates, in widths of a block, and gives each block a number of its own.
"""

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Floats, Ints
from geocrack.training.synthetic.canvas import Canvas
from geocrack.training.synthetic.fields import (
    Shape,
    blur,
    chance,
    clouds,
    distance_to_line,
    log_uniform,
    noise,
    somewhere,
    step,
    tint,
)

_NUMBERS = 997
"""Blocks are numbered modulo this prime, which is enough to tell neighbours apart."""
_SUBPIXELS = 2


def _numbered(course: Floats, place: Floats) -> Ints:
    return (np.floor(course).astype(np.int32) * 61 + np.floor(place).astype(np.int32)) % _NUMBERS


def _running_bond(rng: Generator, along: Floats, across: Floats) -> Ints:
    """Courses of equal blocks, staggered or in line."""
    length = rng.choice([1, 1, 1.5, 2, 2, 3])
    return _numbered(across, along / length + np.floor(across) * rng.choice([0, 0.5, 0.5, 0.33]))


def _setts(rng: Generator, along: Floats, across: Floats) -> Ints:
    """Courses of stones of any length, which may be laid in arcs."""
    if chance(rng, 0.3):
        across = across + np.abs(np.sin(along / rng.uniform(2.5, 5))) * rng.uniform(1.5, 3)
    course = np.floor(across + 0.12 * np.sin(across * 2.1))
    place = along / rng.uniform(1, 2) + course * 0.618
    return _numbered(course, place + 0.3 * np.sin(place * 2.3 + course * 5))


def _herringbone(rng: Generator, along: Floats, across: Floats) -> Ints:
    length = rng.choice([2, 2, 3])
    column, row = np.floor(along), np.floor(across)
    phase = (column - row) % (2 * length)
    lies_along = phase < length
    first_row = np.where(lies_along, row, row + phase - length)
    return _numbered(first_row, np.where(lies_along, column - phase, column))


def _hexagons(rng: Generator, along: Floats, across: Floats) -> Ints:
    """Staggered courses whose borders zigzag, or else wave like scales."""
    zigzag = np.abs(along / 1.2 % 1 - 0.5) * 2 - 0.5
    if chance(rng, 0.35):
        zigzag = np.sin(zigzag * np.pi) * rng.uniform(0.5, 1.4)
    lower = np.floor(across + 0.5)
    course = lower - (across - lower < zigzag / 3 * (1 - lower % 2 * 2))
    return _numbered(course, along / 1.2 + (course + 1) % 2 / 2)


def _interlocking(rng: Generator, along: Floats, across: Floats) -> Ints:
    """Concrete blocks with toothed sides."""
    depth, pitch = rng.uniform(0.04, 0.13), np.pi * rng.choice([1, 2])
    teeth = [np.clip(np.sin(each * pitch) * 1.6, -1, 1) * depth for each in (across, along)]
    bond = _herringbone if chance(rng, 0.4) else _running_bond
    return bond(rng, along + teeth[0] * chance(rng, 0.6), across + teeth[1])


_BONDS = {_running_bond: 0.28, _setts: 0.3, _herringbone: 0.17, _hexagons: 0.1, _interlocking: 0.15}
"""The share of paved scenes that have each."""


def _ground_coordinates(rng: Generator, shape: Shape, block_px: float) -> tuple[Floats, Floats]:
    """Where each pixel lies on the ground, in blocks, mostly as seen in perspective."""
    middle = np.array(shape[::-1]) / 2
    view = rng.uniform(0, 2 * np.pi)
    far, aside = (distance_to_line(shape, middle, view + turn) for turn in (0, np.pi / 2))
    if chance(rng, 0.7):
        depth = 1 / (1 - far * np.float32(rng.uniform(0, 0.5) / np.hypot(*middle)))
        far, aside = far * depth * np.float32(log_uniform(rng, 1, 2.4)), aside * depth
    turn = rng.uniform(0, np.pi) if chance(rng, 0.65) else rng.normal(0, 0.03)
    cos, sin = float(np.cos(turn) / block_px), float(np.sin(turn) / block_px)
    wobble = log_uniform(rng, 0.003, 0.04)
    along, across = (noise(rng, shape, block_px * rng.uniform(0.4, 1.2)) * wobble for _ in "xy")
    return along + aside * cos + far * sin + 50.3, across + far * cos - aside * sin + 50.7


def _lay_blocks(rng: Generator, shape: Shape, block_px: float) -> tuple[Ints, Floats]:
    """Each pixel's block, and its distance in pixels from the middle of the nearest joint."""
    fine = (shape[0] * _SUBPIXELS, shape[1] * _SUBPIXELS)
    bond = list(_BONDS)[rng.choice(len(_BONDS), p=list(_BONDS.values()))]
    blocks = bond(rng, *_ground_coordinates(rng, fine, block_px * _SUBPIXELS))
    borders = cv2.morphologyEx(blocks.astype(np.uint16), cv2.MORPH_GRADIENT, np.ones((2, 2)))
    inside = cv2.distanceTransform((borders == 0).view(np.uint8), cv2.DIST_L2, 3) / _SUBPIXELS
    inside_px = cv2.resize(inside, shape[::-1], interpolation=cv2.INTER_AREA)
    return blocks[::_SUBPIXELS, ::_SUBPIXELS], inside_px


def pave(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Cut the surface, or one side of it, into blocks with worn edges and dirty joints."""
    shape = canvas.shape
    block_px = log_uniform(rng, 18, 130) if chance(rng, 0.55) else rng.uniform(110, 330)
    blocks, inside_px = _lay_blocks(rng, shape, block_px)
    paved = Canvas(canvas.light.copy(), canvas.sun_angle, canvas.sun_slant)
    tones = rng.normal(0, log_uniform(rng, 0.008, 0.3), (_NUMBERS, 1))
    hues = rng.normal(0, log_uniform(rng, 0.005, 0.15), (_NUMBERS, 1)) * (1, 0, -1)
    paved.light *= np.exp(tones + hues).astype(np.float32)[blocks]

    half_px = max(min(block_px, 160) * log_uniform(rng, 0.005, 0.06), 0.45)
    rounded = cv2.GaussianBlur(inside_px, (0, 0), 0.3 + half_px * rng.uniform(0, 0.7))
    chips = clouds(rng, shape, log_uniform(rng, 3, 25), 0.6) * log_uniform(rng, 0.06, 0.7)
    gaps = np.exp(rng.normal(0, rng.uniform(0, 0.4), _NUMBERS)).astype(np.float32)[blocks]
    joint = step(half_px * gaps * np.exp(chips) + 0.3 - rounded, 1 + half_px * rng.uniform(0, 0.6))
    if chance(rng, 0.5):  # the corners are worn round
        joint = np.maximum(joint, step(blur(joint, half_px * 2 + 1) - rng.uniform(0.4, 0.5), 0.1))
    bevel = blur(joint, 0.6 + half_px * rng.uniform(0.2, 1.2))
    paved.scale(paved.shading(-bevel * (1 + half_px) * rng.uniform(0, 2) * chance(rng, 0.65)))
    paved.filter(blur(joint, 1 + half_px * 2), rng.uniform(0.4, 1.15))
    fill = rng.uniform(0.06, 0.75) if chance(rng, 0.85) else rng.uniform(1.2, 2.4)
    dirt = step(clouds(rng, shape, log_uniform(rng, 5, 90), 0.7) + rng.uniform(0.5, 3), 2.5)
    moss = np.array([0.9, 1.1, 0.5]) if chance(rng, 0.15) else tint(rng, 0.12)
    paved.filter(joint * dirt, fill * moss)

    edge = distance_to_line(shape, somewhere(rng, shape, 0.25), angle)
    canvas.blocks = step(edge + 1000 * chance(rng, 0.8), 1)
    canvas.paint(canvas.blocks, paved.light)
