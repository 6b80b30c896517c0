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
    "preparing": [
        "segmentation.tile_task:TileTask.__call__",
        "segmentation.tile_task:Subject.is_empty",
    ],
    "tracing": ["segmentation.tile_task:trace_tile", "tracing:Assembler.add"],
    "writing": [
        "segmentation.tile_task:tile_imagery",
        "segmentation.tile_task:TileTask.unload",
        "segmentation.run:digest",
        "results.atomic:_seal",
    ],
}
"""A call inside another counts only for its own stage."""
LATE_STAGES = {
    "tracing": ["segmentation.merge:assemble"],
    "measuring": ["segmentation.merge:Collector.write", "segmentation.merge:_finished"],
    "writing": ["segmentation.merge:write_result", "segmentation.merge:Collector.add"],
}
"""In what the program imports once its first blocks are under way."""

_seconds, _pixels = Counter(), Counter()
_thread = threading.local()
_lock = threading.Lock()


def _timed(function, stage: str, area_px=None):
    """With `area_px`, the stage is part of the floor, and its pixels are counted."""

    @wraps(function, updated=())
    def wrapper(*arguments, **options):
        before_s, _thread.inner_s = getattr(_thread, "inner_s", 0), 0
        started = time.thread_time()
        result = function(*arguments, **options)
        spent_s = time.thread_time() - started
        with _lock:
            _seconds[stage] += spent_s - _thread.inner_s
            if area_px:
                _pixels[stage] += area_px(result)
        _thread.inner_s = before_s + spent_s
        return result

    return wrapper


def _replace(place: str, wrap, *arguments) -> None:
    module, _, path = place.partition(":")
    owner, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"geocrack.{module}:{owner}")
    setattr(owner, name, wrap(getattr(owner, name), *arguments))


def _watch(stages: dict[str, list[str]]) -> None:
    for stage, places in stages.items():
        for place in places:
            _replace(place, _timed, stage)


def _with_timed_layers(layers_of):
    def wrapper(*arguments):
        layers = layers_of(*arguments)
        for number, layer in enumerate(layers):

            def area_px(features, step_px=layer.step_px):
                return features.shape[0] * features.shape[1] * step_px**2

            vars(layer)["compute"] = _timed(layer.compute, f"network {number}", area_px)
        return layers

    return wrapper


def _with_late_stages(run_blocks):
    def wrapper(*arguments):
        outcomes = run_blocks(*arguments)
        first = next(outcomes)
        _timed(_watch, "start-up")(LATE_STAGES)
        yield first
        yield from outcomes

    return wrapper


def _main(command=geocrack.cli.main, **options) -> None:
    report = Path(sys.argv.pop(1))
    pkgutil.resolve_name("geocrack.api.segment")
    _watch(STAGES)
    _replace(
        "raster.decoder:Decoder._decode", _timed, "decoding", lambda got: got.values[..., 0].size
    )
    _replace("inference.onnx_backend:layers_of", _with_timed_layers)
    _replace("runner:run", _with_late_stages)
    _seconds["start-up"] = time.thread_time()
    try:
        command(**options)
    finally:
        report.write_text(json.dumps({"seconds": _seconds, "pixels": _pixels}))


if __name__ == "__main__":
    geocrack.cli.main = _main
    run()
