"""Where an export may be written."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

import geocrack
from geocrack import GeocrackError, networks


def test_an_export_replaces_only_an_export_and_names_no_path(home):
    model = networks.load("fast-unet")
    options = {"width": 4, "tile_px": 64}
    description = replace(model.description, network="unet", options=options)
    networks.Model(networks.build("unet", **options), description).save(home / "m.safetensors")
    for _ in range(2):
        geocrack.export("~/m.safetensors", "~/m.onnx", overwrite=True)
    content = (home / "m.onnx").read_bytes()
    for folder in (home, Path(geocrack.__file__).parent):
        assert os.fsencode(folder) not in content
    for other in ("~/m.safetensors", "~/here"):
        with pytest.raises(GeocrackError, match="geocrack did not export it"):
            geocrack.export("~/m.safetensors", other, overwrite=True)
    assert networks.load(home / "m.safetensors").description == description
