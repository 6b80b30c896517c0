"""From one scene to its GeoTIFF, with the tags that tell `segment` how far to trust it."""

from pathlib import Path

import numpy as np
import shapely

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.pixels import CELL_PX
from geocrack.core.units import format_length
from geocrack.mosaicking.layout import Layout, lay_out, own_pixel
from geocrack.mosaicking.output import MOSAIC_TAG, Mosaic, centre_line_path
from geocrack.mosaicking.render import extent_px, write_mosaic
from geocrack.mosaicking.scene import LOCAL_GRID, Scene
from geocrack.mosaicking.seams import align_seams
from geocrack.mosaicking.visibility import find_hidden
from geocrack.mosaicking.workspace import Workspace
from geocrack.raster.header import MOST_PIXELS
from geocrack.results.geopackage import write_layer

# These were chosen by judgement.
_GSD_RANGE = (0.25, 20)
"""As multiples of the pictures' own pixel."""
_SEEN_AHEAD = 10
"""In camera heights, the farthest that a strip reaches past the end of the path."""
_MOST_MASKED = 0.9
_NOTABLE_MASKED = 0.1
_NOTABLE_SCALE_ERROR = 0.05
_NOTABLE_RESOLUTION_PX = 1.5


def draw(
    scene: Scene, path: Path, run_name: str, gsd_m: float | None, workspace: Workspace
) -> tuple[Mosaic, list[str]] | None:
    """Write a scene's mosaic and return it with its notices, or None if it would all be masked."""
    sides = own_pixel(scene)
    if sides is None:
        return None
    pixel = _pixel(scene, sides[0], gsd_m)
    hidden = find_hidden(scene, workspace.step(0, 0.1))
    layout = lay_out(scene, hidden, pixel, sides[1], workspace.step(0.1, 0.2))
    if not layout.choices or layout.hidden_share > _MOST_MASKED:
        return None
    extent = extent_px(layout)
    if extent.area_px > MOST_PIXELS:
        cause = f"the mosaic would span over {MOST_PIXELS // 10**9} gigapixels"
        raise GeocrackError("INPUT", cause, "Make one of each part, or give a larger --gsd")
    corrections, seam_step_px = align_seams(scene, layout, workspace.step(0.2, 0.45))
    cells = sum(int((choice[:-1, :-1] >= 0).sum()) for choice in layout.choices.values())
    area = cells * (CELL_PX * pixel) ** 2
    line = _centre_line(scene, layout)
    tags = {MOSAIC_TAG: run_name} | _tags(scene, layout, line, area)
    write_mosaic(path, scene, layout, corrections, tags, workspace.step(0.45, 1))
    if line:
        from geopandas import GeoDataFrame

        centre_line_path(path).unlink(missing_ok=True)
        table = GeoDataFrame({"route": [path.stem]}, geometry=[line], crs=scene.crs)
        write_layer(table, centre_line_path(path), layer="centre_line")
    mosaic = Mosaic(
        path=path,
        kind=scene.kind,
        pictures=len(scene.views),
        width_px=extent.shape[1],
        height_px=extent.shape[0],
        crs=None if scene.crs is LOCAL_GRID else scene.crs.to_string(),
        pixel_mm=pixel * 1000 if scene.scale else None,
        resolution_px=layout.resolution_px,
        scale_source=scene.scale.source if scene.scale else None,
        scale_error=scene.scale.error if scene.scale else None,
        area_m2=area if scene.scale else None,
        masked_share=layout.hidden_share,
        seam_step_px=seam_step_px,
        centre_line=line and centre_line_path(path),
        length_m=line and line.length,
    )
    return mosaic, [*scene.notices, *_notices(mosaic)]


def _pixel(scene: Scene, own: float, gsd_m: float | None) -> float:
    if scene.scale is None:
        return own
    if gsd_m is None:
        return float(f"{own:.3g}")
    if not _GSD_RANGE[0] <= gsd_m / own <= _GSD_RANGE[1]:
        cause = f"{format_length(gsd_m)} is far from the pictures' own {format_length(own)}"
        raise UsageError("--gsd", cause, "Check its unit, or leave it out")
    return gsd_m


def _centre_line(scene: Scene, layout: Layout) -> shapely.LineString | None:
    """The camera's path in the file's CRS, from where the mosaic begins to where it ends."""
    if scene.centre_line is None or scene.scale is None or not scene.centre_line.length:
        return None
    path = scene.centre_line
    height = scene.views[0].centre[2]
    ends = shapely.get_coordinates(path.interpolate([0, 2 * height, -1e-9, -2 * height]))
    onward = ends[::2] - ends[1::2]
    before, after = (
        ends[::2] + _SEEN_AHEAD * height * onward / np.linalg.norm(onward, axis=1)[:, None]
    )
    path = shapely.LineString([before, *path.coords, after])
    xy = shapely.get_coordinates(path.segmentize(CELL_PX * layout.grid.pixel))
    drawn = np.flatnonzero(layout.is_drawn(xy))
    if len(drawn) < 2:
        return None
    return shapely.LineString(xy[drawn[0] : drawn[-1] + 1] + scene.origin).simplify(
        layout.grid.pixel
    )


def _tags(
    scene: Scene, layout: Layout, line: shapely.LineString | None, area: float
) -> dict[str, str]:
    tags = {"GEOCRACK_RESOLUTION_PX": f"{layout.resolution_px:.2f}"}
    if scene.scale:
        tags["GEOCRACK_SCALE_SOURCE"] = scene.scale.source
        tags["GEOCRACK_SCALE_ERROR"] = f"{scene.scale.error:.4f}"
    if line:
        tags["GEOCRACK_CENTRE_LINE"] = shapely.to_wkt(line, rounding_precision=3)
        tags["GEOCRACK_STRIP_WIDTH_M"] = f"{np.clip(area / line.length, 0.3, 200):.2f}"
    return tags


def _notices(mosaic: Mosaic) -> list[str]:
    notices = []
    if mosaic.scale_error is None:
        options = "--camera-height" if mosaic.kind == "strip" else "--known-length or --distance"
        notices.append(f"It has no scale, so sizes will be in pixels. Give one with {options}.")
    elif mosaic.scale_error > _NOTABLE_SCALE_ERROR:
        notices.append(f"Lengths and widths in it may be wrong by {mosaic.scale_error:.0%}.")
    if mosaic.resolution_px > _NOTABLE_RESOLUTION_PX:
        size = f"{mosaic.resolution_px:.1f} px"
        if mosaic.pixel_mm:
            size = format_length(mosaic.resolution_px * mosaic.pixel_mm / 1000)
        notices.append(f"Its true resolution is {size} in places, where finer cracks are missed.")
    if mosaic.masked_share > _NOTABLE_MASKED:
        notices.append(
            f"{mosaic.masked_share:.0%} of what the pictures show is masked, as it does not lie on "
            "the surface. Plants, vehicles and water do not."
        )
    return notices
