"""ONNX Runtime, set up as geocrack needs it."""

import os
from contextlib import suppress
from functools import cache
from types import ModuleType

from geocrack.core.pixels import Bytes
from geocrack.inference.onnx_graph import Graph

_ONLY_ERRORS = 3


@cache
def onnx_runtime() -> ModuleType:
    """Import ONNX Runtime, with its telemetry and its warnings off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(_ONLY_ERRORS)
    return onnxruntime


@cache
def _share_one_arena() -> None:
    """Give all our sessions one store of memory for their features, which each tile uses again.

    With an arena each, every shape of tile would keep its own. With none, glibc's heap fragments
    around the aligned blocks: that was measured to grow by 1 GB for each gigapixel.
    """
    runtime = onnx_runtime()
    kind, memory = runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, runtime.OrtMemType.DEFAULT
    with suppress(RuntimeError):  # another thread or the caller has registered one, which will do
        runtime.create_and_register_allocator(runtime.OrtMemoryInfo("Cpu", kind, 0, memory), None)


class Session:
    """A graph that runs as it was built, on the thread that calls it. Several may do so at once."""

    def __init__(self, graph: Graph) -> None:
        runtime = onnx_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        _share_one_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.enable_cpu_mem_arena = False
        options.enable_mem_pattern = False
        self.inputs = graph.inputs
        self._outputs = graph.outputs
        self._session = runtime.InferenceSession(graph.model, options, ["CPUExecutionProvider"])

    def __call__(self, feeds: dict[str, Bytes]) -> dict[str, Bytes]:
        """Run it on one (rows, columns, channels) array for each input, and return its outputs."""
        batches = {name: values[None] for name, values in feeds.items()}
        outputs = self._session.run(list(self._outputs.values()), batches)
        return {name: batch[0] for name, batch in zip(self._outputs, outputs, strict=True)}
