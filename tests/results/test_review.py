"""What a reviewer does to a result in a GIS, and how it is read."""

import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely.ops import substring
from support.slabs import UTM, save

import geocrack
from geocrack.core.errors import GeocrackError
from geocrack.results.read import read_result

WIDTHS = ["width_mean_mm", "width_max_mm", "width_error_mm"]
STEPPED, LEFT, RIGHT = range(3)
"""The rows of the cracks: one of 4 mm and then 24 mm, and one each of 8 and 16 mm, in line."""


def trace(folder, transform=UTM, crs="EPSG:32632"):
    mask = np.zeros((400, 1100), np.uint8)
    mask[49:51, 50:550] = mask[44:56, 550:1050] = 255
    mask[198:202, 50:450] = mask[196:204, 650:1050] = 255
    mask[300:303, 50:300] = mask[350:355, 50:300] = 255
    rng = np.random.default_rng(0)
    grey = np.where(mask, 60, 170) + rng.normal(0, 4, mask.shape)
    image = save(folder / "image.tif", np.dstack([grey] * 3).astype(np.uint8), transform, crs)
    result = geocrack.trace(
        save(folder / "mask.tif", mask, transform, crs), folder / "result", image=image
    )
    west, south = result.cracks.bounds[["minx", "miny"]].to_numpy().T
    row_px = np.round((south - transform.f) / transform.e / 40)
    return replace(
        result, cracks=result.cracks.iloc[np.lexsort([west, row_px])].reset_index(drop=True)
    )


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return trace(tmp_path_factory.mktemp("traced"))


@pytest.fixture(params=["format 2", "format 1"])
def result(request, traced):
    if request.param == "format 2":
        return traced
    stations = traced.station_table.drop(columns=["width_error_mm", "width_trusted"])
    return replace(traced, station_table=stations)


def read(result, *tables):
    return read_result(replace(result, cracks=pd.concat(tables, ignore_index=True)))


def saved(result, folder, **layers):
    shutil.copytree(result.folder, folder / "copy")
    for name, table in layers.items():
        pyogrio.write_dataframe(table, folder / "copy" / "cracks.gpkg", name)
    return folder / "copy"


def part(result, row, start, end, **fields):
    """A part of a crack, by shares from its west end, with the fields of the whole."""
    line = result.cracks.geometry[row]
    line = line if line.coords[0][0] < line.coords[-1][0] else line.reverse()
    geometry = [substring(line, start, end, normalized=True)]
    return result.cracks.loc[[row]].set_geometry(geometry, crs=result.cracks.crs).assign(**fields)


def without_imagery(result):
    return replace(result, summary=result.summary | {"has_imagery": False})


def remeasured(table):
    return table.assign(length_m=table.length)


def renumbered(table):
    return remeasured(table).assign(crack_id=100 + np.arange(len(table)))


def reversed_(table):
    return table.set_geometry(table.reverse())


def assert_same(found, expected, rel=1e-6):
    assert found.cracks[WIDTHS].to_numpy() == pytest.approx(expected.cracks[WIDTHS], rel=rel)
    flags = ["sealed", "review", "width_resolved", "edited", "width_typed", "error_typed"]
    assert found.cracks[flags].equals(expected.cracks[flags])
    assert found.stations["width_mm"].tolist() == expected.stations["width_mm"].tolist()


def test_an_untouched_result_reads_as_it_was_written(result):
    cracks = read_result(result).cracks
    assert cracks[WIDTHS].equals(result.cracks[WIDTHS])
    assert not cracks[["edited", "width_typed", "error_typed"]].any(axis=None)


def test_oblong_pixels_do_not_pass_for_typing(tmp_path):
    sheared = Affine(4e-8, 1e-8, 20, 0, -4e-8, 65)
    cracks = read_result(trace(tmp_path, sheared, "EPSG:4326")).cracks
    assert not cracks[["edited", "width_typed", "error_typed"]].any(axis=None)


@pytest.mark.parametrize("edit", [lambda table: table, remeasured, renumbered, reversed_])
def test_each_half_of_a_split_crack_has_its_own_width(result, edit):
    halves = pd.concat([part(result, STEPPED, 0, 0.5), part(result, STEPPED, 0.5, 1)])
    stored = read(result, edit(halves), result.cracks.drop(STEPPED))
    halves = stored.cracks[:2]
    # A station at the step may read either width, and there are 31 in each half.
    assert halves["width_mean_mm"].tolist() == pytest.approx([4, 24], abs=1)
    assert (halves["width_error_mm"] < 4).all() and halves["width_error_mm"].nunique() == 2
    assert halves["edited"].all() and not halves["width_typed"].any()
    assert stored.cracks["crack_id"].is_unique and not stored.cracks["edited"][2:].any()
    assert len(stored.stations) == len(result.stations)


@pytest.mark.parametrize("edit", [lambda table: table, remeasured])
@pytest.mark.parametrize(("shares", "width_mm"), [((0, 0.47), 4), ((0.53, 1), 24)])
def test_a_trimmed_crack_loses_the_width_of_what_was_cut_off(result, edit, shares, width_mm):
    [crack] = read(result, edit(part(result, STEPPED, *shares))).cracks.itertuples()
    assert (crack.width_mean_mm, crack.width_max_mm) == pytest.approx([width_mm] * 2, abs=0.8)


def test_a_rejected_part_keeps_its_stations(result):
    joint = part(result, STEPPED, 0.47, 1, review="rejected")
    stored = read(result, part(result, STEPPED, 0, 0.47), joint)
    assert stored.cracks["width_max_mm"].tolist() == pytest.approx([4], abs=0.8)
    assert len(stored.rejected) == 1


def test_a_part_is_resolved_by_its_own_stations(traced):
    stations = traced.station_table
    stained = stations["width_mm"] > 20
    stations = stations.assign(width_trusted=~stained)
    whole = traced.cracks.assign(width_resolved=False)
    result = replace(traced, cracks=whole, station_table=stations)
    halves = read(result, part(result, STEPPED, 0, 0.45), part(result, STEPPED, 0.55, 1)).cracks
    assert halves["width_resolved"].tolist() == [True, False]


@pytest.mark.parametrize("edit", [lambda table: table, renumbered])
def test_without_imagery_a_part_with_no_stations_has_no_width(result, edit):
    parts = pd.concat([part(result, LEFT, 0, 0.005), part(result, LEFT, 0.005, 1)])
    tip, rest = read(without_imagery(result), edit(parts)).cracks.itertuples()
    assert np.isnan([tip.width_mean_mm, tip.width_max_mm, tip.width_error_mm]).all()
    assert not tip.width_resolved and rest.width_mean_mm == pytest.approx(8, abs=0.8)


@pytest.mark.parametrize("edit", [lambda table: table, remeasured, reversed_])
@pytest.mark.parametrize("kept", [LEFT, RIGHT])
def test_a_merged_crack_has_the_stations_of_both(result, edit, kept):
    lines = [part(result, row, 0, 1).geometry.item() for row in (LEFT, RIGHT)]
    joined = shapely.LineString(shapely.get_coordinates(lines))
    both = result.cracks.loc[[LEFT, RIGHT]]
    for geometry, expected in (
        (joined, [both["width_mean_mm"].mean()]),
        (shapely.MultiLineString(lines), both["width_mean_mm"].tolist()),
    ):
        merged = result.cracks.loc[[kept]].set_geometry([geometry], crs=32632)
        cracks = read(result, edit(merged)).cracks
        assert sorted(cracks["width_mean_mm"]) == pytest.approx(expected, abs=0.2)
        assert cracks["width_max_mm"].max() == pytest.approx(both["width_max_mm"].max(), abs=0.2)


def test_a_reversed_line_has_its_stations_from_its_new_start(result):
    forward, back = (
        read(result, edit(part(result, STEPPED, 0, 1))) for edit in (remeasured, reversed_)
    )
    assert back.stations["width_mm"].tolist() == forward.stations["width_mm"].tolist()[::-1]
    assert back.cracks[WIDTHS].equals(forward.cracks[WIDTHS]) and not back.cracks["edited"].any()


def test_without_imagery_a_drawn_line_takes_only_stations_that_it_follows(result):
    result = without_imagery(result)
    station = result.stations.query(f"crack_id == {result.cracks.crack_id[RIGHT]}").geometry.iloc[5]
    across = shapely.LineString([(station.x + 0.001, station.y + dy) for dy in (-0.1, 0.1)])
    along = result.cracks.translate(0, 0.002)[LEFT]
    drawn = GeoDataFrame(geometry=[across, along], crs=32632)
    cracks = read(result, drawn, result.cracks.drop([LEFT, RIGHT])).cracks
    assert np.isnan(cracks["width_mean_mm"][0]) and cracks["width_error_mm"][1] > 0
    assert cracks["width_mean_mm"][1] == pytest.approx(result.cracks["width_mean_mm"][LEFT])


@pytest.mark.parametrize("edit", [lambda table: table, renumbered])
@pytest.mark.parametrize(
    "typed",
    [
        lambda mean: {"width_mean_mm": round(mean * 1.03, 1), "width_error_mm": 0.1},
        lambda mean: {"width_mean_mm": round(mean, 3)},
        lambda mean: {"width_mean_mm": 25.4 / 3},
        lambda mean: {"width_error_mm": 0.1},
        lambda mean: {"width_max_mm": 30.0},
        lambda mean: {"width_resolved": False},
    ],
)
def test_a_typed_value_stands(result, edit, typed):
    fields = typed(result.cracks["width_mean_mm"][STEPPED])
    for shares in ([(0, 1)], [(0, 0.5), (0.5, 1)]):
        parts = pd.concat(part(result, STEPPED, *each, **fields) for each in shares)
        stored = read(result, edit(parts), result.cracks.drop(STEPPED))
        cracks = stored.cracks[: len(shares)]
        assert cracks[list(fields)].eq(fields).all(axis=None)
        assert (cracks["width_typed"] == ("width_mean_mm" in fields)).all()
        assert (cracks["error_typed"] == ("width_error_mm" in fields)).all()
        has_stations = cracks["crack_id"].isin(stored.stations["crack_id"])
        assert (has_stations != cracks["width_typed"]).all()
        if len(shares) == 2 and "width_mean_mm" not in fields:
            assert cracks["width_mean_mm"].tolist() == pytest.approx([4, 24], abs=1)


@settings(max_examples=10, deadline=None)
@given(st.lists(st.integers(1, 99), min_size=1, max_size=5, unique=True), st.randoms())
def test_no_station_is_lost_or_counted_twice_by_splitting(traced, percents, random):
    cuts = np.array([0, *sorted(percents), 100]) / 100
    pairs = pairwise(cuts)
    parts = [part(traced, STEPPED, *(pair[:: random.choice([1, -1])])) for pair in pairs]
    stored = read(without_imagery(traced), *parts)
    own = traced.stations[traced.stations["crack_id"] == traced.cracks["crack_id"][STEPPED]]
    assert sorted(stored.stations["width_mm"]) == sorted(own["width_mm"])


@pytest.mark.parametrize(
    "copy",
    [
        lambda table: table,
        reversed_,
        renumbered,
        lambda table: table.assign(review="rejected"),
        lambda table: table[["geometry"]],
        lambda table: table.set_geometry([substring(g, 0.1, 0.3) for g in table.geometry]),
    ],
)
def test_lines_pasted_twice_count_once(result, copy):
    stored = read(result, result.cracks, copy(result.cracks))
    assert_same(stored, read_result(result))
    assert not len(stored.rejected) and "5 lines lie exactly on others" in stored.notices[0]


def test_of_two_copies_the_one_that_was_worked_on_counts(result):
    struck = result.cracks.assign(review="rejected")
    assert_same(read(result, struck, renumbered(result.cracks)), read_result(result))
    typed = [result.cracks.loc[[LEFT]].assign(width_mean_mm=mm) for mm in (7.5, 9.5)]
    assert 7.5 in read(result, result.cracks, typed[0]).cracks["width_mean_mm"].tolist()
    with pytest.raises(GeocrackError, match="lies on another line whose width"):
        read(result, *typed)


@pytest.mark.parametrize("rename", [str.upper, str.title, lambda name: f"{name} "])
def test_fields_are_found_in_any_letter_case(traced, tmp_path, rename):
    cracks = traced.cracks.assign(review=["rejected", "accepted", None, "", "Unreviewed"])
    renamed = cracks.rename(columns={name: rename(name) for name in cracks if name != "geometry"})
    assert_same(read_result(saved(traced, tmp_path, cracks=renamed)), read(traced, cracks))


@pytest.mark.parametrize("name", ["review", "sealed", "width_mean_mm", "crack_id"])
def test_a_missing_field_is_an_error(traced, name):
    with pytest.raises(GeocrackError, match=f"has no field {name}"):
        read(traced, traced.cracks.rename(columns={name: "status"}))


@pytest.mark.parametrize(
    "as_text",
    [
        lambda mm: repr(mm).replace(".", ","),
        lambda mm: f"{mm:.2f}".replace(".", ","),
        lambda mm: f" {mm:.3f} MM",
        lambda mm: f"{mm / 10:.4f}cm".replace(".", ","),
    ],
)
def test_widths_saved_as_text(result, tmp_path, as_text):
    cracks = result.cracks.copy()
    cracks.loc[LEFT, "width_mean_mm"] = 10.2
    texts = cracks.assign(**{name: cracks[name].map(as_text) for name in WIDTHS}, sealed="No")
    folder = saved(result, tmp_path, cracks=texts, stations=result.stations)
    stored = read_result(folder)
    assert_same(stored, read(result, cracks), rel=0.01)
    assert stored.cracks["width_mean_mm"][LEFT] == 10.2


@pytest.mark.parametrize(("name", "text"), [("width_mean_mm", "3 to 5"), ("sealed", "partly")])
def test_text_that_is_no_value_is_an_error(traced, name, text):
    with pytest.raises(GeocrackError, match=f"{name} holds '{text}'"):
        read(traced, traced.cracks.assign(**{name: text}))


def test_an_edited_copy_of_the_layer_is_not_ignored(traced, tmp_path):
    folder = saved(traced, tmp_path, cracks=traced.cracks, backup=traced.cracks)
    assert_same(read_result(folder), read_result(traced))
    edited = traced.cracks.assign(review="rejected")
    pyogrio.write_dataframe(edited, folder / "checked.gpkg", "cracks")
    assert "checked.gpkg also holds cracks" in read_result(folder).notices[0]
    pyogrio.write_dataframe(edited, folder / "cracks.gpkg", "cracks checked")
    with pytest.raises(GeocrackError, match="cracks and cracks checked are different versions"):
        read_result(folder)


def test_a_review_made_in_format_1(shared):
    cracks = read_result(shared / "released" / "0.5.0" / "reviewed").cracks.set_index("crack_id")
    assert cracks.index[cracks["width_typed"]].tolist() == [2]
    assert cracks.index[cracks["error_typed"]].tolist() == [2]
    assert cracks.index[cracks["edited"]].tolist() == [1000] and 1 not in cracks.index
    assert cracks.loc[2, WIDTHS].tolist() == [22, 22, 0.5]


def test_a_drawn_area_needs_only_an_outline_and_a_type(traced, tmp_path):
    x, y = UTM.c + 0.2, UTM.f - 0.4
    squares = [shapely.box(x + shift, y, x + shift + 0.5, y + 0.2) for shift in range(3)]
    fields = {"Type": [" Pothole", "exposed rebar", None], "review": [None, None, "rejected"]}
    drawn = GeoDataFrame(fields, geometry=squares, crs=traced.cracks.crs)

    stored = read_result(saved(traced, tmp_path, areas=drawn))

    assert stored.areas["type"].tolist() == ["pothole", "exposed_rebar"]
    assert stored.areas["area_id"].tolist() == [1, 2]
    assert stored.areas["area_m2"].tolist() == pytest.approx([0.1, 0.1], rel=0.002)
    assert len(stored.rejected_areas) == 1
    assert read_result(traced).areas.empty
    with pytest.raises(GeocrackError, match="area 3 of its layer areas has no type"):
        read_result(saved(traced, tmp_path / "b", areas=drawn.assign(review=None)))
