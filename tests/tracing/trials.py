"""Measure cracks of known size. The tests hold these to their limits; the benchmark plots them."""

from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np
import shapely
from affine import Affine
from pyproj import CRS, Transformer
from skimage.morphology import skeletonize
from tracing import truth

from geocrack.core.pixels import LINEAR, to_srgb
from geocrack.geo import Frame
from geocrack.results.measure import measure
from geocrack.tracing import widths
from geocrack.training.widths.gauge import calibrate, read_gauged

SIZE = 320


class Outcome(NamedTuple):
    """One crack's truth and its measurement, in pixels or in units of about one pixel."""

    true_width: float
    heading_deg: float
    rows: int
    length_error: float
    """As a share of the true length."""
    width_error: float
    bound: float
    resolved: bool


def table(outcomes):
    """Many outcomes as one, with an array in each field."""
    return Outcome(*map(np.array, zip(*outcomes, strict=True)))


def _beside(line, near, far):
    """The strip from `near` to `far` on one side of a line."""
    return shapely.difference(*(shapely.buffer(line, d, single_sided=True) for d in (far, near)))


def _gap(rng):
    return rng.uniform(0.01, 6)


# Each gives the layers to draw, from the crack's own layer, and any options of the camera.
CONDITIONS = {
    "concrete": lambda rng, line, w, crack: ([crack], {}),
    "coarse asphalt": lambda rng, line, w, crack: ([crack], {"surface": "asphalt"}),
    "sharpened JPEG": lambda rng, line, w, crack: ([crack], {"sharpen": 0.6, "jpeg": 80}),
    "beside a shadow": lambda rng, line, w, crack: (
        [crack, (_beside(line, w / 2 + _gap(rng), 70), 0.3)],
        {},
    ),
    "beside a marking": lambda rng, line, w, crack: (
        [crack, (_beside(line, w / 2 + _gap(rng), 30), 2.8)],
        {},
    ),
    "beside a crack": lambda rng, line, w, crack: (
        [crack, (_beside(line, edge := w / 2 + rng.uniform(3, 8), edge + 2), 0.15)],
        {},
    ),
    "sunlit lip": lambda rng, line, w, crack: (
        [crack, (_beside(line, w / 2, w / 2 + 1), 1.6)],
        {},
    ),
    "filled with dust": lambda rng, line, w, crack: ([(crack[0], rng.uniform(0.4, 0.75))], {}),
    "calcite": lambda rng, line, w, crack: ([(crack[0], rng.uniform(1.6, 3))], {}),
    "damp halo": lambda rng, line, w, crack: (
        [crack, (truth.band(line, w + 2 * rng.uniform(1.5, 12)), rng.uniform(0.45, 0.75))],
        {},
    ),
    "overexposed": lambda rng, line, w, crack: ([crack], {"exposure": 4}),
    "linear values": lambda rng, line, w, crack: ([crack], {"exposure": 2, "is_linear": True}),
    "sunlit groove": lambda rng, line, w, crack: (
        [(_beside(line, 0, w / 2), crack[1]), (_beside(line, 0, -w / 2), rng.uniform(1.3, 2))],
        {},
    ),
}


def pictured_crack(rng, width, condition="concrete", heading_deg=None, outline=None):
    """A curved crack, with lens blur of 0.5 to 0.9 px and a floor at 8 to 20% of the light."""
    heading_deg = rng.uniform(0, 180) if heading_deg is None else heading_deg
    line = truth.curve(rng, heading_deg=heading_deg, bend=min(0.35, 5 / width))
    crack = truth.band(line, width), rng.uniform(0.08, 0.2)
    layers, camera = CONDITIONS[condition](rng, line, width, crack)
    rgb = truth.photograph(rng, layers, blur=rng.uniform(0.5, 0.9), **camera)
    outline = outline or max(width * rng.uniform(0.7, 1.3), 2.5)
    traced = truth.trace(truth.probability(truth.band(line, outline), rng=rng), rgb)
    main = traced.length_px.argmax()
    return Outcome(
        width,
        heading_deg,
        len(traced),
        traced.length_px.sum() / line.length - 1,
        traced.width_px.mean[main] - width,
        traced.width_px.error[main],
        traced.resolved[main],
    )


def enlarged_crack(rng, width, times=2):
    """A crack on concrete, in an image that was then enlarged. Widths are in its old pixels."""
    line = truth.curve(rng, 130, centre=(80, 80))
    layers = [(truth.band(line, width), rng.uniform(0.08, 0.2))]
    rgb = truth.photograph(rng, layers, (160, 160), blur=rng.uniform(0.5, 0.9))
    crack = truth.probability(truth.band(line, max(width, 2.5)), (160, 160))
    crack, rgb = (
        cv2.resize(each, None, None, times, times, cv2.INTER_CUBIC) for each in (crack, rgb)
    )
    traced = truth.trace(crack, rgb)
    main = traced.length_px.argmax()
    mean, _, bound = (each[main] / times for each in traced.width_px)
    return Outcome(width, 0, len(traced), 0, mean - width, bound, traced.resolved[main])


def gauged_cracks(shared):
    """The real cracks that were read with a gauge, each half calibrated on the other alone."""
    halves = read_gauged(shared / "data/research/gauge_profiles/profiles.csv")
    for for_calibration, left_out in (halves, halves[::-1]):
        weights = calibrate(widths.shipped_weights(), for_calibration)
        with mock.patch.object(widths, "shipped_weights", return_value=weights):
            yield from [_gauged_crack(crack) for crack in left_out]


def _gauged_crack(crack):
    band = np.zeros(crack.image.shape[:2], np.uint8)
    band[:, crack.column - 1 : crack.column + 2] = 255
    traced = truth.trace(band, crack.image)
    [mean], _, [bound] = traced.width_px
    return Outcome(crack.width_px, 0, 1, 0, mean - crack.width_px, bound, traced.resolved[0])


def _placed(crs, lon, lat, steps):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    return Frame(shape=(SIZE, SIZE), crs=CRS(crs), transform=Affine.translation(x, y) @ steps)


def _local(unit, metres):
    crs = CRS(f'LOCAL_CS["site",UNIT["{unit}",{metres}]]')
    step = 0.002 / metres
    return Frame(
        shape=(SIZE, SIZE),
        crs=crs,
        transform=Affine.scale(step, -step),
        step_m=((0.002, 0), (0, -0.002)),
    )


SYSTEMS = {
    "UTM": _placed(32632, 11.5, 48, Affine.scale(0.002, -0.002)),
    "degrees": _placed(4326, 10, 60, Affine.scale(2.5e-8, -2.5e-8)),
    "Web Mercator": _placed(3857, 10, 60, Affine.scale(0.004, -0.004)),
    "feet": _placed(2263, -74, 40.7, Affine.scale(0.0066, -0.0066)),
    "rotated": _placed(32632, 9, 48, Affine.rotation(33) @ Affine.scale(0.002, -0.002)),
    "south-up": _placed(32632, 9, 48, Affine.scale(0.002, 0.002)),
    "non-square": _placed(32632, 9, 48, Affine.scale(0.0025, -0.0016)),
    "local metres": _local("metre", 1),
    "local millimetres": _local("millimetre", 0.001),
}
UNIT_M = 0.002
"""About one pixel in each of the systems."""


def ground_to_pixels(frame):
    """A function from `UNIT_M` east and north of the picture's centre to pixel coordinates.

    It goes through an equidistant projection, and not through the frame's own scale.
    """
    if not frame.on_earth:
        return lambda xy: xy * (1, -1) + SIZE / 2
    centre = frame.transform @ (SIZE / 2, SIZE / 2)
    lon, lat = Transformer.from_crs(frame.crs, 4326, always_xy=True).transform(*centre)
    flat = f"+proj=aeqd +lon_0={lon} +lat_0={lat} +ellps=WGS84"
    onto_map = Transformer.from_crs(flat, frame.crs, always_xy=True)
    return lambda xy: np.column_stack(~frame.transform @ onto_map.transform(*(xy * UNIT_M).T))


def cracks_on_the_ground(rng, system, widths):
    """Curved cracks laid out in metres, drawn as binary masks and pictures in a system."""
    frame = SYSTEMS[system]
    to_pixels = ground_to_pixels(frame)
    for width in widths:
        heading_deg = rng.uniform(0, 180)
        line = truth.curve(rng, 200, heading_deg, centre=(0, 0))
        crack = shapely.transform(truth.band(line, width), to_pixels)
        rgb = truth.photograph(rng, [(crack, rng.uniform(0.08, 0.2))], blur=rng.uniform(0.5, 0.9))
        cracks, _ = measure(truth.trace(truth.mask(crack), rgb), frame, system)
        main = cracks.loc[cracks.length_m.idxmax()]
        yield Outcome(
            width,
            heading_deg,
            len(cracks),
            cracks.length_m.sum() / UNIT_M / line.length - 1,
            main.width_mean_mm / 1000 / UNIT_M - width,
            main.width_error_mm / 1000 / UNIT_M,
            main.width_resolved,
        )


def shrunk_photographs(split, shrink=4, widths=(1, 3), find=None):
    """Rows of labelled width, error, bound and share resolved, for a folder of labelled pictures.

    Pictures are shrunk in linear light. The labelled width is the label's area over the length of
    its skeleton, at full size. Only the skeleton is given to the tracer, as a band 3 px wide;
    or else `find` turns the shrunk picture into probabilities.
    """
    for path in sorted((split / "images").iterdir()):
        label = cv2.imread(str(split / "masks" / f"{path.stem}.png"), 0) > 127
        rows, columns = (side - side % shrink for side in label.shape)
        label = label[:rows, :columns]
        skeleton = skeletonize(label).view(np.uint8)
        # Each outline runs up one side of the skeleton and down the other.
        outlines, _ = cv2.findContours(skeleton, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        length = sum(cv2.arcLength(cv2.approxPolyDP(o, 1, True), True) for o in outlines) / 2
        width = label.sum() / max(length, 1) / shrink
        if not widths[0] <= width <= widths[1]:
            continue
        light = LINEAR[cv2.imread(str(path))[:rows, :columns, ::-1]]
        where = (cv2.distanceTransform(1 - skeleton, cv2.DIST_L2, 5) <= 1.5 * shrink) * np.uint8(
            255
        )
        light, where = (
            cv2.resize(image, (columns // shrink, rows // shrink), interpolation=cv2.INTER_AREA)
            for image in (light, where)
        )
        rgb = to_srgb(light)
        traced = truth.trace(find(rgb) if find else where, rgb)
        if len(traced):
            mean, _, bound = traced.width_px
            values = [mean - width, bound, traced.resolved]
            yield width, *np.average(values, axis=1, weights=traced.length_px)
        else:
            yield width, -width, 0, 0
