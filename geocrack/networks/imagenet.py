"""Published ImageNet weights for an encoder. They are fetched once, and kept."""

import os
from pathlib import Path

from safetensors.torch import load_file

from geocrack.core.errors import GeocrackError
from geocrack.networks.blocks import Published


def fetch(name: str) -> Path:
    """The weights' file, from the Hugging Face cache, or else from the hub."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    except ImportError as error:
        cause = "fetching these weights needs huggingface_hub"
        raise GeocrackError(name, cause, 'Run pip install "geocrack[imagenet]"') from error
    cached = try_to_load_from_cache(name, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(name, "model.safetensors", token=False))
    except Exception as error:  # the hub's and its HTTP client's errors have no common root
        cause = f"these weights could not be fetched ({type(error).__name__})"
        remedy = "Check the connection to huggingface.co, or start from a model with --model"
        raise GeocrackError(name, cause, remedy) from error


def load_encoder(network: Published, path: Path) -> None:
    tensors = load_file(path)
    for layer, name in network.imagenet_layers():
        layer.load_state_dict({key: tensors[f"{name}.{key}"] for key in layer.state_dict()})
