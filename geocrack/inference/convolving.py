"""An 8-bit convolution on a CPU, by ONNX Runtime."""

import os
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np

from geocrack.core.pixels import Bytes
from geocrack.networks.integers import Kernel

_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6}


@cache
def onnx_runtime() -> ModuleType:
    """With its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def convolution(kernel: Kernel, input_zero: int, output_zero: int) -> Callable[[Bytes], Bytes]:
    """From (H, W, C) to the same, without padding. It runs on the thread that calls it."""
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # each layer would keep one
    model = onnx_model(kernel, input_zero, output_zero)
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda features: session.run(["y"], {"x": features[None]})[0][0]


def onnx_model(kernel: Kernel, input_zero: int, output_zero: int) -> bytes:
    """The field numbers are those of onnx.proto. Importing the onnx package takes a second."""
    constants: dict[str, np.ndarray] = {
        "x_scale": np.ones((), np.float32),
        "x_zero": np.array(input_zero, np.uint8),
        "w": kernel.weight,
        "w_scale": kernel.gain,
        "w_zero": np.zeros((), np.int8),
        "y_scale": np.ones((), np.float32),
        "y_zero": np.array(output_zero, np.uint8),
        "bias": kernel.bias,
    }
    tensors = [
        _message({1: list(each.shape), 2: _TYPES[each.dtype.name], 8: name, 9: each.tobytes()})
        for name, each in constants.items()
    ]
    attributes = [
        _message({1: "channels_last", 3: 1, 20: 2}),
        _message({1: "strides", 8: [kernel.stride] * 2, 20: 7}),
    ]
    domain = "com.microsoft"  # the standard operator wants its channels first
    node = _message({1: ["x", *constants], 2: "y", 4: "QLinearConv", 5: attributes, 7: domain})
    of_bytes = _message({1: _message({1: _TYPES["uint8"]})})
    given, made = (_message({1: name, 2: of_bytes}) for name in "xy")
    graph = _message({1: node, 2: "convolution", 5: tensors, 11: given, 12: made})
    return _message({1: 8, 7: graph, 8: [_message({2: 13}), _message({1: domain, 2: 1})]})


def _message(fields: dict[int, int | str | bytes | list]) -> bytes:
    """In the wire format of Protocol Buffers."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value)]
            else:
                content = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
