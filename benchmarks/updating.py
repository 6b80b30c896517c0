"""Print the CPU time of `update` after ten edits, beside that of `segment`.

    python benchmarks/updating.py [COPIES]

The image is the example road or, with COPIES, its alligator cracking repeated that many times.
Each copy has about 30 cracks.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pyogrio
import shapely
from shapely.ops import substring

from geocrack.results.editing import editing

ROAD = Path(__file__).resolve().parents[1] / "examples" / "road.tif"
LEFT, TOP, WIDTH, HEIGHT = 1536, 1472, 1152, 384
ACROSS = 32


def repeated(path, copies):
    """Write a VRT with copies of the example's alligator cracking, in rows."""
    size = f'xSize="{WIDTH}" ySize="{HEIGHT}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{ROAD}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="{LEFT}" yOff="{TOP}" {size}/>'
            f'<DstRect xOff="{n % ACROSS * WIDTH}" yOff="{n // ACROSS * HEIGHT}" {size}/>'
            "</SimpleSource>"
            for n in range(copies)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    rows = -(-copies // ACROSS)
    path.write_text(
        f'<VRTDataset rasterXSize="{ACROSS * WIDTH}" rasterYSize="{rows * HEIGHT}">'
        "<SRS>EPSG:32632</SRS><GeoTransform>5e5, 0.004, 0, 5.3e6, 0, -0.004</GeoTransform>"
        f"{bands}</VRTDataset>"
    )
    return path


def cpu_seconds(*words):
    """Run a command of geocrack, and return its CPU time, start-up included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "geocrack", *words, "--quiet"], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def edit(path):
    """Reject three cracks, trim three, and draw four again 2 px off. Return the count of cracks."""
    cracks = pyogrio.read_dataframe(path, "cracks", fid_as_index=True)
    lines = cracks.nlargest(10, "length_m").geometry
    with editing(path, cracks.crs) as layers:
        for fid in lines.index[:3]:
            layers["cracks"].update(fid, {"review": "rejected"})
        for fid, line in lines.iloc[3:6].items():
            layers["cracks"].update(fid, {"geometry": substring(line, 0, 0.6, normalized=True)})
        layers["cracks"].delete(lines.index[6:])
        for line in lines.iloc[6:]:
            beside = shapely.affinity.translate(line.simplify(0.008), 0.006, 0.006)
            layers["cracks"].insert({"geometry": beside})
    return len(cracks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        image = repeated(Path(scratch, "site.vrt"), int(sys.argv[1])) if sys.argv[1:] else ROAD
        result = Path(scratch, "result")
        segment_s = cpu_seconds("segment", image, "-o", result)
        count = edit(result / "cracks.gpkg")
        update_s = cpu_seconds("update", result)
        print(f"{count:,} cracks: segment {segment_s:.1f} s, update {update_s:.1f} s")
