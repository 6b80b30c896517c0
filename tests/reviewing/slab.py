"""A slab with four cracks, of which a result has three, and the ways of reviewing it."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import pyogrio
import shapely
from support.slabs import UTM, draw, save

import geocrack
from geocrack.reviewing.actions import Request

WIDTHS_PX = (3, 5, 8, 4)
MISSED = 3


@cache
def drawn():
    return draw(2, WIDTHS_PX)


def trace(folder, transform=UTM, crs="EPSG:32632"):
    rgb, lines = drawn()
    rows, columns = np.mgrid[: rgb.shape[0], : rgb.shape[1]] + 0.5
    mask = shapely.contains_xy(shapely.MultiLineString(lines[:MISSED]).buffer(3), columns, rows)
    image = save(folder / "slab.tif", rgb, transform, crs)
    mask_file = save(folder / "mask.tif", mask * np.uint8(255), transform, crs)
    return geocrack.trace(mask_file, folder / "result", image=image, formats=["csv"]).folder


def layer(folder, name="cracks"):
    return pyogrio.read_dataframe(folder / "cracks.gpkg", name, fid_as_index=True)


def on_page(session, pixels, transform=UTM):
    """Return (column, row) points of the slab on the page's plane."""
    ground = session.file.ground
    points = ground.to_metres(shapely.points([transform @ tuple(point) for point in pixels]))
    return (shapely.get_coordinates(points) / ground.pixel_m).tolist()


def along(crack, share):
    """Return the pixel at a share of the way along one of the true cracks."""
    return drawn()[1][crack].interpolate(share, normalized=True).coords[0]


def act(session, name, **fields):
    """Save an action, as from a page that is up to date."""
    action = {"name": name, **fields}
    return session.act(Request(revision=session.state()["revision"], action=action))


def change_elsewhere(folder, sql):
    with closing(sqlite3.connect(folder / "cracks.gpkg")) as database, database:
        for name in ("IsEmpty", "MinX", "MinY", "MaxX", "MaxY"):  # which the index's triggers name
            database.create_function(f"ST_{name}", 1, lambda _: 0)
        database.execute(sql)
