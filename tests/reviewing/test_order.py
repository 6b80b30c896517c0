"""A review starts with what moves the rating most, and takes a pattern as one item."""

from pathlib import Path

import numpy as np
import shapely
from results import scenes
from reviewing.slab import act

from geocrack.api.review_stakes import stakes_of
from geocrack.reviewing.order import review_order
from geocrack.reviewing.session import Session


def items_of(folder: Path):
    with Session(folder, "Ana") as session:
        return review_order(session.file, stakes_of(folder))


def across(row, length_px, width_px=2.0, **fields):
    return [(50, row), (50 + length_px, row)], width_px, fields


def test_of_like_cracks_the_longer_the_wider_and_the_less_sure_come_first(tmp_path):
    cracks = [across(20, 100), across(160, 400), across(300, 400, confidence=0.5)]
    scenes.write(tmp_path, cracks=[*cracks, across(440, 400, 45.0, confidence=0.5)])
    assert items_of(tmp_path).of_cracks.sort_values().index.tolist() == [4, 3, 2, 1]


def test_with_no_scale_the_order_is_by_length(tmp_path):
    scenes.write(tmp_path, "unscaled", [across(20, 100), across(160, 400), across(300, 200)])
    assert items_of(tmp_path).of_cracks.sort_values().index.tolist() == [2, 3, 1]


def test_a_pattern_is_one_item_until_it_is_overruled(tmp_path):
    steps = np.arange(40, 441, 80).tolist()
    mesh = [([(at, 40), (at, 440)], 3.0, {}) for at in steps]
    mesh += [([(40, at), (440, at)], 3.0, {}) for at in steps]
    scenes.write(tmp_path, cracks=[([(700, 100), (700, 500)], 3.0, {}), *mesh])

    items = items_of(tmp_path)
    [(item, pattern)] = items.patterns.items()
    assert pattern["type"] == "alligator"
    assert items.of_cracks[1] > item and items.of_cracks.drop(1).eq(item).all()

    with Session(tmp_path, "Ana") as session:
        ring = shapely.get_coordinates(pattern["placed"]) / session.file.ground.pixel_m
        values = {"type": "alligator", "review": "rejected"}
        act(session, "area", rings=[ring.tolist()], values=values)
    assert items_of(tmp_path).of_cracks.is_unique
