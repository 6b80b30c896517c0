"""Run the geocrack program, and write the CPU seconds of each stage to a JSON file.

python -m speed_parts.stages FILE segment ...
"""

import json
import pkgutil
import sys
import threading
import time
from collections import Counter
from functools import wraps
from pathlib import Path

import geocrack.cli
from geocrack.__main__ import run

STAGES = {
    "raster:Image.read": "reading",
    "segmentation.run:adjusted_to_image": "choosing the scale",
    "segmentation.first_look:_look_at": "first look, but for its network",
    "inference.onnx_backend:_session": "building graphs",
    "inference:Segmenter.__call__": "network",
    "inference.onnx_backend:image_pyramid": "network's input",
    "inference.onnx_backend:quantised_input": "network's input",
    "segmentation.tile_task:TileTask.__call__": "rest of a tile",
    "segmentation.tile_task:trace_tile": "tracing",
    "segmentation.tile_task:tile_imagery": "storing imagery",
    "segmentation.tile_task:TileTask.unload": "storing imagery",
    "segmentation.merge:assemble": "joining",
    "segmentation.merge:measure": "measuring",
    "segmentation.merge:ResultBuilder.write": "merging",
    "segmentation.merge:write_result": "writing",
}
"""The stage of each function that is timed. A call inside another counts only for its own."""

_seconds = Counter()
_thread = threading.local()
_lock = threading.Lock()


def _timed(function, stage: str):
    @wraps(function)
    def wrapper(*arguments, **options):
        before_s = getattr(_thread, "inner_s", 0)
        _thread.inner_s = 0
        started = time.thread_time()
        result = function(*arguments, **options)
        spent_s = time.thread_time() - started
        with _lock:
            _seconds[stage] += spent_s - _thread.inner_s
        _thread.inner_s = before_s + spent_s
        return result

    return wrapper


def _main(command=geocrack.cli.main, **options) -> None:
    report = Path(sys.argv.pop(1))
    for place, stage in STAGES.items():
        module, _, path = place.partition(":")
        owner, _, name = path.rpartition(".")
        owner = pkgutil.resolve_name(f"geocrack.{module}:{owner}")
        setattr(owner, name, _timed(getattr(owner, name), stage))
    _seconds["start-up"] = time.thread_time()
    try:
        command(**options)
    finally:
        report.write_text(json.dumps(_seconds))


if __name__ == "__main__":
    geocrack.cli.main = _main
    run()
