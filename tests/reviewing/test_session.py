"""Each action of a review is saved as QGIS would save it, and can be undone."""

import warnings
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from reviewing import slab
from reviewing.slab import act, along, change_elsewhere, layer, on_page
from support.slabs import UTM, in_pixels

import geocrack
from geocrack.core.errors import GeocrackError
from geocrack.results.read import read_result
from geocrack.reviewing.actions import Request
from geocrack.reviewing.file import ChangedElsewhereError
from geocrack.reviewing.session import Session

SQUARE = [(10, 10), (110, 10), (110, 60), (10, 60)]
FRAMES = {
    "utm": (UTM, "EPSG:32632"),
    "degrees": (Affine(3.584e-8, 0, 15, 0, -1.795e-8, 60), "EPSG:4326"),
    "no scale": (None, None),
}


@pytest.fixture
def session(folder):
    with Session(folder, "Ana Ñ") as opened:
        yield opened


def test_a_decision_is_in_the_file_at_once_with_who_and_when(session, folder):
    act(session, "set", cracks=[1, 3], values={"review": "rejected"})

    cracks = layer(folder)
    assert cracks["review"].tolist() == ["rejected", "unreviewed", "rejected"]
    assert cracks["reviewer"].fillna("").tolist() == ["Ana Ñ", "", "Ana Ñ"]
    assert abs(datetime.now(UTC) - datetime.fromisoformat(cracks["reviewed"][1])).seconds < 600


@pytest.mark.parametrize("frame", FRAMES)
def test_two_clicks_draw_a_missed_crack_and_update_keeps_it(tmp_path, frame):
    transform, crs = FRAMES[frame]
    with warnings.catch_warnings(action="ignore"):  # of a file with no CRS
        folder = slab.trace(tmp_path, transform, crs)
    transform = transform or Affine.scale(1, -1)
    ends = np.add([along(slab.MISSED, 0), along(slab.MISSED, 1)], (0, 2))
    with Session(folder, "Ana") as session:
        act(session, "line", points=on_page(session, ends, transform))
    saved = layer(folder)
    geocrack.update(folder)

    true = slab.drawn()[1][slab.MISSED]
    assert true.hausdorff_distance(shapely.LineString(ends)) > 10
    assert true.hausdorff_distance(in_pixels(saved, transform)[-1]) < 4
    assert saved["width_mean_px"][4] == pytest.approx(slab.WIDTHS_PX[slab.MISSED], abs=0.5)
    pd.testing.assert_frame_equal(pd.DataFrame(layer(folder)), pd.DataFrame(saved))


def test_a_split_crack_keeps_its_length_and_a_trim_rejects_the_shorter_part(session, folder):
    before = layer(folder)
    for fid, trim in [(1, False), (2, True)]:
        line = in_pixels(before)[fid - 1]
        [point] = on_page(session, line.interpolate(0.25, normalized=True).coords)
        act(session, "split", crack=fid, point=point, trim=trim)

    stored = read_result(folder)
    lengths = stored.cracks.set_index("crack_id")["length_m"]
    whole = before["length_m"]
    expected = {1: 0.75 * whole[1], 2: 0.75 * whole[2], 3: whole[3], 4: 0.25 * whole[1]}
    assert lengths.to_dict() == pytest.approx(expected, rel=0.002)
    assert len(stored.rejected) == 1 and not stored.cracks["width_typed"].any()


def test_what_is_typed_and_drawn_reaches_the_survey(session, folder):
    values = {"width_mean_mm": 10.2, "type": "joint_reflection", "severity": "high", "note": "é"}
    measured = read_result(folder).cracks
    act(session, "set", cracks=[1], values=values)
    act(session, "area", rings=[on_page(session, SQUARE)], values={"type": "pothole"})

    stored = read_result(folder)
    assert stored.cracks.loc[0, list(values)].to_dict() == values
    assert stored.cracks["width_typed"].tolist() == [True, False, False]
    assert np.isnan(stored.cracks["width_error_mm"][0])
    assert stored.areas["area_m2"].tolist() == pytest.approx([0.2 * 0.1], rel=0.002)

    act(session, "set", cracks=[1], values={"width_mean_mm": None})
    widths = ["width_mean_mm", "width_error_mm", "width_resolved", "width_typed"]
    pd.testing.assert_frame_equal(read_result(folder).cracks[widths], measured[widths])


def test_undo_takes_back_any_run_of_actions(session, folder):
    def tables():
        return [pd.DataFrame(layer(folder, name)) for name in ("cracks", "stations", "areas")]

    ends = on_page(session, [along(slab.MISSED, 0.1), along(slab.MISSED, 0.3)])
    actions = [
        {"name": "set", "cracks": [1, 2], "values": {"review": "rejected"}},
        {"name": "set", "cracks": [2], "values": {"width_mean_mm": 3, "sealed": True, "note": "a"}},
        {"name": "line", "points": ends},
        {"name": "area", "rings": [on_page(session, SQUARE)], "values": {"type": "patch"}},
        {"name": "split", "crack": 2, "point": on_page(session, [along(1, 0.4)])[0], "trim": True},
        {"name": "square"},
    ]
    before = tables()

    @settings(max_examples=3)
    @given(st.permutations(actions))
    def check(shuffled):
        for action in shuffled:
            act(session, **action)
        while act(session, "undo")["canUndo"]:
            pass
        for now, then in zip(tables(), before, strict=True):
            pd.testing.assert_frame_equal(now, then)

    check()


def test_a_change_made_in_qgis_is_never_overwritten(session, folder):
    act(session, "set", cracks=[1], values={"review": "accepted"})
    stale = Request(
        revision=session.state()["revision"],
        action={"name": "set", "cracks": [1], "values": {"note": "from the page"}},
    )
    change_elsewhere(folder, "UPDATE cracks SET review = 'rejected', note = 'QGIS' WHERE fid = 1")

    with pytest.raises(ChangedElsewhereError):
        session.act(stale)
    with pytest.raises(GeocrackError, match="cannot be undone"):
        act(session, "undo")
    act(session, "set", cracks=[2], values={"review": "accepted"})

    cracks = layer(folder)
    assert cracks["review"].tolist() == ["rejected", "accepted", "unreviewed"]
    assert cracks["note"][1] == "QGIS"


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ({"name": "line", "points": [(5, 5), (6, 5)]}, "pixels long"),
        ({"name": "area", "rings": [[(0, 0), (9, 9), (18, 18)]], "values": {}}, "encloses nothing"),
        ({"name": "area", "rings": [SQUARE], "values": {}}, "needs a type"),
        ({"name": "split", "crack": 1, "point": (-9000, 0)}, "crack's end"),
        ({"name": "set", "cracks": [99], "values": {}}, "changed in QGIS"),
    ],
)
def test_a_slip_is_explained_and_saves_nothing(session, action, words):
    with pytest.raises(GeocrackError, match=words):
        act(session, **action)
    assert not session.state()["canUndo"]


def test_a_spot_check_of_all_the_ground_gives_the_true_shares(session, folder):
    change_elsewhere(folder, "UPDATE cracks SET confidence = 0.9")
    act(session, "square")
    act(session, "set", cracks=[1], values={"review": "rejected"})
    act(session, "line", points=on_page(session, [along(slab.MISSED, end) for end in (0, 1)]))
    while not session.file.tables["spot_checks"]["checked"].all():
        act(session, "square")

    length = layer(folder).length
    check = geocrack.update(folder).summary["spot_check"]
    assert layer(folder, "spot_checks")["chance"].sum() == pytest.approx(1, abs=0.001)
    for share, true in {
        "false": length[1] / length[[1, 2, 3]].sum(),
        "missed": length[4] / length[[2, 3, 4]].sum(),
    }.items():
        assert list(check[share].values()) == pytest.approx([true] * 3, abs=0.002)
