"""What the user says of an image's scale: its GSD, the camera's distance, a face's slope."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from geocrack.core.errors import UsageError
from geocrack.core.units import NUMBER, parse_length, parse_number
from geocrack.geo.frame import Frame, as_matrix

GSD_ERROR = 0.02
"""The relative bound given to a typed pixel size, which is seldom known better."""
STEEPEST_DEG = 75.0
"""Past this angle to the image's plane, one degree of error is over 6% of length."""

_OPTION = "--face-slope"
_DEGREES = r"(?:°|deg(?:rees?)?)"
_SLOPE = re.compile(
    rf"(?:(?P<angle>{NUMBER}){_DEGREES}"
    rf"|(?P<first>{NUMBER})(?P<lead>[hv]):(?P<second>{NUMBER})(?!(?P=lead))[hv])"
    rf"(?:@(?P<fall>{NUMBER}){_DEGREES}?)?"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class FaceSlope:
    """A flat face that leans out of the image's plane, and so looks shorter down its slope."""

    angle_deg: float
    from_horizontal: bool
    """Whether the angle is taken from the horizontal, and not from the image's plane."""
    fall_deg: float | None = None
    """Which way the slope runs, clockwise from north or from up."""

    @classmethod
    def parse(cls, text: str) -> "FaceSlope":
        """Read "37deg" or "0.75H:1V", either with an optional direction such as "@120"."""
        match = _SLOPE.fullmatch("".join(str(text).lower().split()))
        if not match:
            raise UsageError(
                _OPTION,
                f"{text!r} is not a slope",
                "Give the angle between the face and the image's plane, such as 37deg, "
                "or the batter with its letters, such as 0.75H:1V",
            )
        angle, first, second, fall = (
            parse_number(number, _OPTION) if number else None
            for number in match.group("angle", "first", "second", "fall")
        )
        if angle is not None:
            return cls(angle_deg=angle, from_horizontal=False, fall_deg=fall)
        assert first is not None and second is not None
        run, rise = (first, second) if match["lead"] == "h" else (second, first)
        angle = math.degrees(math.atan2(rise, run))
        return cls(angle_deg=angle, from_horizontal=True, fall_deg=fall)

    def apply(self, frame: Frame) -> tuple[Frame, str]:
        """Return the frame that measures along the face, and a notice of what was assumed.

        An image on the map is a plan. Any other is taken for an elevation.
        """
        if frame.on_earth and self.fall_deg is None:
            raise UsageError(
                _OPTION,
                "on a map, the slope needs a direction",
                "Add the bearing of the fall line, as in 37deg@120",
            )
        lean_deg = self.angle_deg
        plane = "the image's plane"
        if self.from_horizontal:
            plane = "the horizontal" if frame.on_earth else "the vertical"
            lean_deg = lean_deg if frame.on_earth else 90 - lean_deg
        if lean_deg > STEEPEST_DEG:
            raise UsageError(
                _OPTION,
                f"a face {lean_deg:.0f}° from {plane} is seen too nearly edge-on to measure",
                "Export the orthomosaic on a plane along the face",
            )
        factor = 1 / math.cos(math.radians(lean_deg))
        fall = math.radians(self.fall_deg or 0)
        along = np.array([math.sin(fall), math.cos(fall)])
        stretch = np.eye(2) + (factor - 1) * np.outer(along, along)
        return replace(frame, stretch=as_matrix(stretch)), (
            f"The face is taken to lean {lean_deg:.1f}° from {plane}: "
            f"lengths down its slope are multiplied by {factor:.3f}."
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Scale:
    """The options `--gsd`, `--distance` and `--face-slope`, in metres. Any may be missing."""

    gsd_m: float | None = None
    distance_m: float | None = None
    face_slope: FaceSlope | None = None

    @classmethod
    def parse(
        cls, gsd: str | None = None, distance: str | None = None, face_slope: str | None = None
    ) -> "Scale":
        """Read the options as the user typed them, such as "2mm"."""
        return cls(
            gsd_m=None if gsd is None else parse_length(gsd, "--gsd"),
            distance_m=None if distance is None else parse_length(distance, "--distance"),
            face_slope=None if face_slope is None else FaceSlope.parse(face_slope),
        )
