"""A video's frames, clock and data streams, through PyAV."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import av
import numpy as np

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Bytes

_ONLY_THIS_FILE = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "file"}
"""FFmpeg would follow a playlist with a video's name to other files and hosts."""
LONGEST_S = 2 * 3600


@dataclass(frozen=True, kw_only=True)
class Video:
    """One file. Its size and pixels are upright, as a player shows them."""

    path: Path
    size: tuple[int, int]
    """Columns and rows."""
    duration_s: float
    start_s: float | None
    """When it began by the camera's clock, in seconds since 1970."""
    quarter_turns: int

    @classmethod
    def open(cls, path: Path) -> "Video":
        with _container(path) as container:
            stream = container.streams.video[0] if container.streams.video else None
            frame = stream and next(container.decode(stream), None)
            if stream is None or frame is None:
                raise GeocrackError(path, "it holds no frames", "Copy it from the camera again")
            size = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
            turns = round(frame.rotation / 90) % 4
            duration_s = (container.duration or 0) / av.time_base
            start_s = _start_s(container.metadata, duration_s)
        if duration_s > LONGEST_S:
            cause = f"it is past the limit of {LONGEST_S // 3600} hours"
            raise GeocrackError(path, cause, "Cut it into parts")
        size = size[::-1] if turns % 2 else size
        return cls(
            path=path, size=size, duration_s=duration_s, start_s=start_s, quarter_turns=turns
        )

    def greys(self, side_px: int) -> Iterator[tuple[float, Bytes]]:
        """Give each frame's time from the start, and its grey pixels at no more than `side_px`."""
        first_s = None
        for frame in self._frames():
            time_s = frame.time or 0.0
            first_s = time_s if first_s is None else first_s
            yield time_s - first_s, self._pixels(frame, "gray", side_px)

    def loaders(self, numbers: Sequence[int]) -> Iterator[Callable[[], Bytes]]:
        """Give a function that returns the RGB pixels for each of `numbers`, which must ascend."""
        wanted = set(numbers)
        for number, frame in enumerate(self._frames()):
            if number in wanted:
                yield partial(self._pixels, frame, "rgb24", max(self.size))

    def data_packets(self, handler: str) -> Iterator[tuple[float, float, bytes]]:
        """Give the start, duration and bytes of each packet of the data streams with that name."""
        with _container(self.path) as container:
            streams = [
                stream
                for stream in container.streams.data
                if handler in stream.metadata.get("handler_name", "")
            ]
            for packet in container.demux(*streams) if streams else ():
                if packet.pts is not None and packet.duration and packet.time_base:
                    tick_s = float(packet.time_base)
                    yield packet.pts * tick_s, packet.duration * tick_s, bytes(packet)

    def _frames(self) -> Iterator[av.VideoFrame]:
        with _container(self.path) as container:
            yield from container.decode(video=0)

    def _pixels(self, frame: av.VideoFrame, layout: str, side_px: int) -> Bytes:
        share = min(1, side_px / max(self.size))
        size = [round(side * share) for side in self.size]
        width, height = size[::-1] if self.quarter_turns % 2 else size
        pixels = frame.to_ndarray(format=layout, width=width, height=height, interpolation="AREA")
        return np.ascontiguousarray(np.rot90(pixels, self.quarter_turns))


@contextmanager
def _container(path: Path) -> Iterator[av.container.InputContainer]:
    try:
        name = str(path.absolute())
        with av.open(name, container_options=_ONLY_THIS_FILE) as file:
            yield file
    except av.FFmpegError as error:
        cause = f"it is cut off, damaged or not a video ({error.strerror})"
        raise GeocrackError(path, cause, "Copy it again, or save it as MP4") from error


def _start_s(metadata: dict[str, str], duration_s: float) -> float | None:
    with suppress(ValueError, OSError):
        created = datetime.fromisoformat(metadata.get("creation_time", ""))
        if created.year > 2000:  # a clock that was never set says 1904, 1970 or 2000
            is_end = "com.android.version" in metadata  # Android stamps a file as it closes it
            return created.timestamp() - duration_s * is_end
    return None
