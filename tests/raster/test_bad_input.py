"""Bad input gets one message, reaches no host, and leaves an earlier result as it was."""

import os
import subprocess
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np
import pytest
import rasterio
from PIL import Image
from support.scene import COLUMNS, CRS, ROWS, assert_same, rgb, vrt, write
from support.slabs import UTM, command

import geocrack


def encoded(path, suffix, **options):
    path = path.with_suffix(suffix)
    Image.fromarray(rgb()).save(path, **options)
    return path


def changed(path, change):
    path.write_bytes(change(path.read_bytes() if path.exists() else b""))
    return path


def half(data):
    return data[: len(data) // 2]


def zeroed(data):
    return half(data) + bytes(2000) + data[len(data) // 2 + 2000 :]


def over(path, source):
    return vrt(path.with_suffix(".vrt"), [(source, 0, 0, COLUMNS, ROWS)])


def raw_band(path):
    path.with_name("notes.txt").write_text("private " * 1000)
    path.write_text(
        '<VRTDataset rasterXSize="64" rasterYSize="64">'
        '<VRTRasterBand dataType="Byte" band="1" subClass="VRTRawRasterBand">'
        '<SourceFilename relativeToVRT="1">notes.txt</SourceFilename></VRTRasterBand></VRTDataset>'
    )
    return path


def write_error(path, rows, columns, **profile):
    grid = {"height": rows, "width": columns, "crs": CRS, "transform": UTM}
    profile |= {"count": 3, "dtype": "uint8", "sparse_ok": True, "bigtiff": "yes"}
    rasterio.open(path, "w", **grid, **profile).close()
    return path


def claiming(path, side_px):
    """A JPEG whose header claims a size that it does not have."""
    size = side_px.to_bytes(2) * 2
    old = b"\x08" + ROWS.to_bytes(2) + COLUMNS.to_bytes(2)
    return changed(encoded(path, ".jpg"), lambda data: data.replace(old, b"\x08" + size, 1))


DAMAGED = "cut off or damaged"
BAD = {
    "empty": (lambda p: changed(p, lambda _: b""), "empty"),
    "web page": (lambda p: changed(p, lambda _: b"\n<html><body>Sign in"), "web page"),
    "text": (lambda p: changed(p, lambda _: b"1 2 3\n4 5 6\n"), "not an image"),
    "header only": (lambda p: changed(write(p, rgb()), lambda data: data[:8]), DAMAGED),
    "half a TIFF": (lambda p: changed(write(p, rgb()), half), DAMAGED),
    "half a COG": (lambda p: changed(write(p, rgb(), driver="COG", blocksize=128), half), DAMAGED),
    "hole in a TIFF": (lambda p: changed(write(p, rgb(), compress="deflate"), zeroed), DAMAGED),
    "hole in JPEG tiles": (
        lambda p: changed(write(p, rgb(), compress="jpeg", tiled=True), zeroed),
        DAMAGED,
    ),
    "half a PNG": (lambda p: changed(encoded(p, ".png"), half), DAMAGED),
    "hole in a PNG": (lambda p: changed(encoded(p, ".png"), zeroed), DAMAGED),
    "half a JPEG": (lambda p: changed(encoded(p, ".jpg"), half), DAMAGED),
    "half a JPEG, closed": (
        lambda p: changed(encoded(p, ".jpg"), lambda data: half(data) + b"\xff\xd9"),
        DAMAGED,
    ),
    "hole in a JPEG": (lambda p: changed(encoded(p, ".jpg"), zeroed), DAMAGED),
    "half a JPEG 2000": (lambda p: changed(encoded(p, ".jp2"), half), DAMAGED),
    "half a WebP": (lambda p: changed(encoded(p, ".webp"), half), DAMAGED),
    "half a BMP": (lambda p: changed(encoded(p, ".bmp"), half), DAMAGED),
    "half a VRT": (lambda p: changed(over(p, "a.tif"), half), "not a sound VRT"),
    "VRT without source": (lambda p: over(p, "gone.tif"), "gone.tif is missing"),
    "VRT over itself": (lambda p: over(p, "bad.vrt"), "refers to itself"),
    "VRT over half a PNG": (lambda p: over(p, changed(encoded(p, ".png"), half).name), DAMAGED),
    "raw band": (raw_band, "only plain VRT"),
    "raw photo": (lambda p: write(p, rgb()).rename(p.with_suffix(".DNG")), "Export it as TIFF"),
    "transparent": (lambda p: write(p, np.dstack([rgb(), rgb()[..., 0] * 0])), "no valid pixel"),
    "all NaN": (lambda p: write(p, np.full((99, 99), np.nan)), "no valid pixel"),
    "all nodata": (lambda p: write_error(p, 9000, 9000, tiled=True, nodata=0), "no valid pixel"),
    "too many pixels": (
        lambda p: vrt(p.with_suffix(".vrt"), [], (10**6, 10**6)),
        "limit of 500 gigapixels",
    ),
    "too large a strip": (
        lambda p: write_error(p, 40_000, 40_000, blockysize=20_000, compress="deflate"),
        "past the limit",
    ),
    "too large a photo": (lambda p: claiming(p, 60_000), "past the limit"),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    geocrack.segment(write(folder / "good.tif", rgb()), folder / "result")
    return folder


@pytest.mark.parametrize("kind", BAD)
def test_one_message_and_no_harm(kind, earlier, tmp_path, capfd):
    make, cause = BAD[kind]
    path, before = make(tmp_path / "bad.tif"), contents(earlier)
    run = command("segment", path, "-o", earlier / "result", "--overwrite", "--quiet")
    [message] = run.stderr.splitlines()
    assert run.exit_code == 1 and path.name in message and cause in message
    assert contents(earlier) == before and capfd.readouterr().err == ""


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="root reads anything")
def test_no_permission(tmp_path):
    write(tmp_path / "a.tif", rgb()).chmod(0)
    with pytest.raises(geocrack.GeocrackError, match=r"a\.tif.*Permission denied"):
        geocrack.segment(tmp_path / "a.tif", tmp_path / "out")


@pytest.mark.skipif(sys.platform == "win32", reason="the run kills itself with SIGKILL")
def test_overwrite_after_a_killed_run(plain, tmp_path):
    path, output = write(tmp_path / "a.tif", rgb()), tmp_path / "out"
    geocrack.segment(write(tmp_path / "old.tif", rgb()[:128]), output, mask=True)
    (output / "notes.txt").write_text("mine")
    before = contents(output)
    program = (
        "import geocrack, os, sys; geocrack.segment(*sys.argv[1:], overwrite=True, tile=256,"
        " mask=True, on_progress=lambda share: share > 0.5 and os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", program, path, output]).returncode == -9
    assert contents(output).items() >= before.items()
    assert_same(geocrack.segment(path, output, overwrite=True).cracks, plain)
    ours = {".geocrack-manifest.json", "cracks.geojson", "cracks.gpkg", "map.html", "summary.json"}
    assert {file.name for file in output.iterdir()} == ours | {"imagery", "notes.txt"}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The address of a server on this machine, which serves `tmp_path`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    program = [sys.executable, Path(__file__).parents[1] / "support" / "server.py"]
    with subprocess.Popen(program, cwd=tmp_path, stdout=PIPE, stderr=DEVNULL, text=True) as server:
        yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        server.kill()


@pytest.mark.parametrize("name", ["ranged.tif", "whole.tif"])
def test_a_typed_url_is_read(name, site, plain, segment, tmp_path):
    write(tmp_path / name, rgb(), tiled=True)
    result = segment(f"{site}/{name}?signature=secret")
    assert_same(result.cracks, plain)
    assert not any(b"secret" in content for content in contents(result.folder).values())


@pytest.mark.parametrize("query", ["signature=secret", "signature=a/secret"])
def test_a_damaged_url_s_error_keeps_its_signature_out(query, site, segment, tmp_path):
    changed(write(tmp_path / "ranged.tif", rgb(), tiled=True), lambda data: data[:100])
    with pytest.raises(geocrack.GeocrackError, match=r"ranged\.tif: it cannot be read") as caught:
        segment(f"{site}/ranged.tif?{query}")
    assert "secret" not in str(caught.value)


def test_a_url_that_is_not_there(site, segment):
    with pytest.raises(geocrack.GeocrackError, match=r"gone\.tif: .*404"):
        segment(f"{site}/gone.tif")


def test_no_file_reaches_a_host(site, segment, tmp_path):
    source = f"/vsicurl/{site}/ranged.tif"
    good = write(tmp_path / "ranged.tif", rgb())
    remote = over(tmp_path / "remote", source)
    masked, tagged = (write(tmp_path / name, rgb()) for name in ("masked.tif", "tagged.tif"))
    (tmp_path / "masked.tif.msk").write_text(remote.read_text())
    (tmp_path / "tagged.tif.aux.xml").write_text(
        '<PAMDataset><Metadata domain="OVERVIEWS">'
        f'<MDI key="OVERVIEW_FILE">{source}</MDI></Metadata></PAMDataset>'
    )
    (tmp_path / "area.vrt").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>{site}/a.geojson</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    nested = over(tmp_path / "nested", "remote.vrt").rename(tmp_path / "nested.tif")
    for path in (remote, nested, over(tmp_path / "bare", f"{site}/ranged.tif"), masked, tagged):
        with pytest.raises(geocrack.GeocrackError, match=r"not a local|not a TIFF|elsewhere"):
            segment(path)
    with pytest.raises(geocrack.GeocrackError, match="elsewhere"):
        segment(good, aoi=tmp_path / "area.vrt")
    assert not (tmp_path / "requests.log").exists()
