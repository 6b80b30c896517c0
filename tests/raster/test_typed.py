"""Lengths, world files and names, as people type and save them."""

import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.scene import CRS, rgb, world_file
from support.slabs import UTM

from geocrack import GeocrackError, UsageError
from geocrack.core.units import METRES, format_length, parse_length
from geocrack.raster import read_header
from geocrack.segmentation.discover import folder_names

WORLD, PRJ = world_file(UTM), pyproj.CRS(CRS).to_wkt("WKT1_ESRI")


@pytest.mark.parametrize(
    "text",
    [
        "2,5mm",
        "2.5 MM",
        " 2.5\xa0mm ",
        ".25cm",
        "0,25 cm/px",
        "2.5e-3 m",
        "2500µm",
        "2.5 millimetres",
    ],
)
def test_a_length_as_typed(text):
    assert parse_length(text, "--gsd") == pytest.approx(0.0025)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2", "no unit"),
        (2, "no unit"),
        ("2px", "unit of length"),
        ("1,250mm", "decimals or thousands"),
        ("1.250,5mm", "unit of length"),
        ("-2mm", "not a positive length"),
        ("nan mm", "not a positive length"),
        ("0mm", "above zero"),
        ("1e999m", "not a usable length"),
    ],
)
def test_a_doubtful_length_is_refused(text, cause):
    with pytest.raises(UsageError, match=f"--gsd.*{cause}"):
        parse_length(text, "--gsd")


@given(st.floats(1e-2, 1e2), st.sampled_from(sorted(METRES)))
def test_a_printed_length_reads_back(number, unit):
    metres = parse_length(f"{number}{unit}", "--gsd")
    assert parse_length(format_length(metres), "--gsd") == pytest.approx(metres, rel=0.005)


def georeference(folder, world=WORLD, prj=PRJ):
    Image.fromarray(rgb()[:8, :8]).save(folder / "a.b.png")
    (folder / "a.b.pgw").write_bytes(world.encode())
    (folder / "a.b.prj").write_bytes(prj.encode())
    return read_header(folder / "a.b.png").georeference


@pytest.mark.parametrize(
    "texts",
    [
        {"world": WORLD.replace(".", ",")},
        {"world": "\ufeff" + WORLD.replace("\n", " \r\n\r\n"), "prj": f"\ufeff{PRJ}\r\n"},
        {"world": "2.0E-03\r0\r0\r-2.0E-03\r500000.001\r5299999.999"},
        {"prj": "epsg:32632"},
        {"prj": pyproj.CRS(CRS).to_wkt(pretty=True)},
    ],
)
def test_sidecars_as_saved(texts, tmp_path):
    found = georeference(tmp_path, **texts)
    assert found.transform.almost_equals(UTM, 1e-8) and found.crs.to_epsg() == 32632


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"world": "0.002\n0\n0\n-0.002\n500,000\n5300000"}, "pgw.*decimals or thousands"),
        ({"world": WORLD[:38]}, "pgw.*not six numbers"),
        ({"world": f"Pixel\n{WORLD}"}, "pgw.*'Pixel' is not a number"),
        ({"world": "0\n0\n0\n0\n1\n1"}, "png.*no size"),
        ({"prj": PRJ[:90]}, "prj.*coordinate system"),
    ],
)
def test_a_bad_sidecar_is_named(texts, message, tmp_path):
    with pytest.raises(GeocrackError, match=message):
        georeference(tmp_path, **texts)


@given(st.lists(st.text("aA._ :*é", max_size=4) | st.sampled_from(["CON.jpg", "index.csv.png"])))
def test_folder_names_suit_windows_and_never_collide(names):
    folders = [name.casefold() for name in folder_names(names)]
    assert len(set(folders)) == len(names)
    assert not {"", "con", "index.csv"} & set(folders)
    assert not any(set(name) & set(":*") or name[-1] in ". " for name in folders)
