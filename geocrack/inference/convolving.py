# OLD NAMES
from geocrack.inference.onnx_backend import onnx_runtime  # noqa: F401
