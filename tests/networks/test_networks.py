import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from skimage.data import chelsea
from support.slabs import command, draw

import geocrack
from geocrack import UsageError, networks
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow
from geocrack.inference.onnx_session import onnx_runtime
from geocrack.inference.sliding_window import blended
from geocrack.inference.torch_backend import TorchBackend
from geocrack.networks import imagenet
from geocrack.networks.blocks import imagenet_normalise
from geocrack.networks.convnext_unet import ConvNeXtStage
from geocrack.training import load_recipe

PAPERS = ["vs-unet", "se-ru-net", "resnet-aspp-unet", "cascade-lite"]
CATS = range(281, 286)
CPU = torch.device("cpu")
RGB = draw(0, [3], shape=(210, 300))[0]


def millions(name, part="", **options):
    with torch.device("meta"):
        network = networks.build(name, **options).get_submodule(part)
    return sum(each.numel() for each in network.parameters()) / 1e6


def narrow(name):
    """The shipped width in small tiles, with random weights that give all probabilities."""
    torch.manual_seed(0)
    options = load_recipe(f"{name}-open").options | {"tile_px": 96}
    network = networks.build(name, **options)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        network(torch.from_numpy(RGB[60:156, :192])[None].permute(0, 3, 1, 2))
        network.crack.bias.zero_()
    description = networks.Description(name=name, network=name, options=options, threshold=0.55)
    return networks.Model(network.eval(), description)


def test_vs_unet_has_its_paper_s_parameters():
    def everywhere(n, bottom=0):
        return millions("vs-unet", encoder=[n] * 4, decoder=[n] * 4, bottom=bottom)

    assert round(millions("vs-unet"), 2) == 28.13
    assert round(everywhere(4) - everywhere(3), 2) == 8.52
    assert round(everywhere(2, bottom=2) - millions("vs-unet"), 2) == 3.24
    assert everywhere(0) == millions("unet") == pytest.approx(31.04, abs=0.01)


def test_the_cascade_weighs_what_its_paper_says_because_its_stages_share():
    assert millions("cascade-lite") * 4e6 / 1024 == pytest.approx(11_040, rel=0.01)
    assert millions("cascade-lite") < 1.02 * millions("cascade-lite", stages=1)


@pytest.mark.parametrize(("depth", "count"), [(18, 11.18), (34, 21.28), (50, 23.51), (101, 42.5)])
def test_the_resnets_have_torchvision_s_parameters_less_the_classifier(depth, count):
    assert round(millions("resnet-aspp-unet", "encoder", depth=depth), 2) == count


def test_the_shipped_sizes_fit_in_45_mb():
    counts = [millions(name, **load_recipe(f"{name}-open").options) for name in PAPERS]
    assert 2 * (sum(counts) + millions("fast-unet")) < 45
    assert sum(path.stat().st_size for path in networks.shipped().values()) < 45e6


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("unet", {}),
        ("se-unet", {}),
        ("vs-unet", {"decoder": [0] * 4}),
        ("vs-unet", {"encoder": [0] * 4, "decoder": [0] * 4, "bottom": "aspp"}),
        ("se-ru-net", {"squeeze": False}),
        ("resnet-aspp-unet", {"dilations": [2, 3, 12]}),
        ("resnet-aspp-unet", {"depth": 18, "dilations": []}),
        ("cascade-lite", {"edges": False, "attention": False}),
        ("cascade-lite", {"stages": 1, "skips": False}),
    ],
)
def test_every_weight_of_a_variant_bears_on_its_output(name, options):
    network = networks.build(name, width=4, **options)
    crack = network(torch.from_numpy(RGB[:64, :96])[None].permute(0, 3, 1, 2)).crack
    crack.sum().backward()
    assert crack.shape == (1, 1, 64, 96)
    assert all(each.grad is not None for each in network.parameters())


def test_a_wrong_option_is_named():
    with pytest.raises(UsageError, match="depth must be one of 18"):
        networks.build("resnet-aspp-unet", depth=20)


def features_of_a_cat(network):
    """The fetched encoder's last features, and all the published weights."""
    try:
        path = imagenet.fetch(network.imagenet)
    except geocrack.GeocrackError as error:
        pytest.skip(str(error))
    imagenet.load_encoder(network, path)
    rgb = torch.from_numpy(chelsea()).permute(2, 0, 1)[None].float()
    return network.eval().requires_grad_(False).encoder(imagenet_normalise(rgb))[-1], load_file(
        path
    )


def test_the_fetched_resnet_recognises_a_cat():
    features, weights = features_of_a_cat(networks.build("resnet-aspp-unet", depth=18))
    assert (features.mean((2, 3)) @ weights["fc.weight"].T).argmax() in CATS


def test_the_fetched_convnext_recognises_a_cat():
    features, weights = features_of_a_cat(networks.build("convnext-unet"))
    last = ConvNeXtStage(768, 3)
    last.load_state_dict({key: weights[f"stages.3.{key}"] for key in last.state_dict()})
    norm = weights["head.norm.weight"], weights["head.norm.bias"]
    pooled = torch.layer_norm(last(features).mean((2, 3)), [768], *norm)
    assert (pooled @ weights["head.fc.weight"].T).argmax() in CATS


@pytest.mark.parametrize("shape", [(1, 1), (17, 96), (97, 177), (210, 300)])
def test_blending_leaves_a_pixelwise_answer_as_it_is(shape):
    def pixelwise(images):
        logits = torch.from_numpy(images[:, None, ..., 0] / 50 - 3).float()
        return networks.Logits(logits, logits[..., ::16, ::16].clone())

    box, rgb = Box(0, 0, *shape), RGB[: shape[0], : shape[1]]
    crack, cells = blended(pixelwise, ImageWindow(box=box, rgb=rgb), box, 96, batch_px=4 * 96**2)
    expected = 1 / (1 + np.exp(3 - rgb[..., 0] / 50))
    assert np.allclose(crack, expected, atol=1e-5)
    assert np.allclose(cells[0], expected[::16, ::16], atol=1e-5)


@pytest.mark.parametrize("name", PAPERS)
def test_a_pixel_gets_the_same_answer_in_any_tile(name):
    backend, whole = TorchBackend(narrow(name).network, CPU), Box(0, 0, *RGB.shape[:2])
    expected = backend(ImageWindow(box=whole, rgb=RGB), whole)
    assert expected.crack.std() > 3
    for box in (Box(0, 0, 64, 80), Box(176, 160, 210, 192)):
        seen = box.grown(backend.halo_px).clipped(whole)
        found = backend(ImageWindow(box=seen, rgb=RGB[seen.within(whole)]), box)
        assert np.array_equal(found.crack, expected.crack[box.within(whole)])
        assert np.array_equal(found.surface, expected.surface[box.reduced(16).within(whole)])


@pytest.mark.parametrize("name", ["fast-unet", *PAPERS])
def test_onnx_gives_torch_s_answer_as_deepness_would_ask_for_it(name, tmp_path):
    model = networks.load(name) if name == "fast-unet" else narrow(name)
    model.save(tmp_path / "m.safetensors")
    path = tmp_path / "m.onnx"
    assert command("export", tmp_path / "m.safetensors", "-o", path, "--gsd", "5mm").exit_code == 0

    session = onnx_runtime().InferenceSession(path)
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    side = metadata["tile_size"]
    assert (metadata["model_type"], metadata["resolution"]) == ("Segmentor", 0.5)
    assert session.get_inputs()[0].shape == [1, 3, side, side]
    assert session.get_outputs()[0].shape == [1, len(metadata["class_names"]), side, side]
    rgb = np.tile(RGB[60:], (7, 4, 1))[None, :side, :side].transpose(0, 3, 1, 2).astype("f4")
    [probability] = session.run(None, {"rgb": rgb / 255})
    with torch.no_grad():
        crack = networks.load(tmp_path / "m.safetensors").network(torch.from_numpy(rgb)).crack
    expected = crack[:, 0].sigmoid().numpy() > model.description.threshold
    assert expected.any() and (probability.argmax(axis=1) == expected).mean() > 0.999
    if name == "se-ru-net":
        again = ["export", tmp_path / "m.safetensors", "--overwrite", "-o"]
        assert command(*again, path).exit_code == 0
        assert command(*again, tmp_path / "m.safetensors").exit_code == 1


def test_models_lists_what_is_shipped():
    rows = json.loads(command("models", "--json").stdout)
    assert rows[0]["name"] == "fast-unet" and {r["name"] for r in rows} == set(networks.shipped())
    assert f"{rows[0]['parameters']:,}" in command("models").stdout
