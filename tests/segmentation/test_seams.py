import numpy as np
import pyproj
import pytest
import shapely
from geopandas import GeoDataFrame
from hypothesis import given
from hypothesis import strategies as st
from pandas import DataFrame
from support.slabs import PIXEL_M, UTM

from geocrack.core.fields import LAYERS
from geocrack.geo import Frame
from geocrack.segmentation.crack_tables import CrackTables
from geocrack.segmentation.seams import stitch

CRS = "EPSG:32632"


def layers(lines, frame):
    """Straight cracks, each with a station a quarter of the way along."""
    geometry = shapely.transform(np.array(lines, object), frame.to_map)
    numbers = np.arange(len(lines)) + 1
    length_px = shapely.length(lines)
    cracks = dict.fromkeys(LAYERS["cracks"].fields, 1.0) | {"source": "a", "sealed": False}
    cracks |= {"crack_id": numbers, "network_id": numbers, "width_resolved": True}
    cracks |= {"length_px": length_px, "length_m": length_px * PIXEL_M}
    stations = {"crack_id": numbers, "along_px": length_px / 4, "along_m": length_px * PIXEL_M / 4}
    points = shapely.line_interpolate_point(geometry, 0.25, normalized=True)
    return CrackTables(
        GeoDataFrame(cracks, geometry=geometry, crs=CRS),
        DataFrame(stations | {"x": shapely.get_x(points), "y": shapely.get_y(points)}),
    )


@given(st.lists(st.tuples(st.integers(3, 300), st.booleans()), min_size=2, max_size=7))
def test_a_crack_that_weaves_between_two_rasters_is_one_row(pieces):
    frame = Frame(shape=(999, 9999), transform=UTM, crs=pyproj.CRS(CRS))
    edges = np.cumsum([0] + [length for length, _ in pieces])
    lines = [
        shapely.LineString([(start, 50), (start + length, 50)][:: -1 if backwards else 1])
        for start, (length, backwards) in zip(edges, pieces, strict=False)
    ]
    cracks, stations = stitch([layers(lines[i::2], frame) for i in (0, 1)], [frame, frame])
    [crack] = cracks.itertuples()
    # Links are measured on the ground, where a metre of UTM is 1.0004 m.
    assert crack.length_m == pytest.approx(edges[-1] * PIXEL_M, rel=4e-4) == crack.geometry.length
    along = shapely.line_locate_point(crack.geometry, shapely.points(stations[["x", "y"]]))
    assert stations.along_m.to_list() == pytest.approx(along, rel=4e-4)
