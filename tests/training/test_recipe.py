"""Recipes, as geocrack ships them and as users save them."""

from dataclasses import replace

import pytest
import torch
from support.slabs import command

from geocrack import GeocrackError, networks
from geocrack.segmentation.discover import find
from geocrack.training import load_recipe
from geocrack.training.labels.pairing import is_in_test_split
from geocrack.training.recipe import shipped_recipes


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_recipe_builds_its_network(name):
    recipe = load_recipe(name)
    with torch.device("meta"):
        network = networks.build(recipe.network, **recipe.options)
    assert not recipe.imagenet or network.imagenet.startswith("timm/")


def test_a_misspelt_recipe_is_named(blue_lines, tmp_path):
    (tmp_path / "mine.toml").write_text('base = "fine-tune"\nlearningrate = 0.1', encoding="utf-8")
    run = command("train", blue_lines, "--recipe", tmp_path / "mine.toml")
    assert run.exit_code == 1 and "mine.toml: learningrate" in run.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_reads_alike_however_it_was_saved(tmp_path, encoding):
    text = '# Brücke\r\nbase = "vs-unet-open"\r\noptions = { width = 8 }\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    base = load_recipe("vs-unet-open")
    expected = replace(base, name="mine", options=base.options | {"width": 8})
    assert load_recipe(tmp_path / "mine.toml") == expected


def test_a_base_that_is_not_shipped_is_named_with_those_that_are(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "round"', encoding="utf-8")
    with pytest.raises(GeocrackError, match=r"mine\.toml: its base 'round' .* fine-tune"):
        load_recipe(tmp_path / "mine.toml")


def test_the_shipped_recipe_takes_no_test_split_and_no_research_set(shared):
    recipe = load_recipe("open-data")
    found = [entry.location for entry in find(shared / "data") if not is_in_test_split(entry)]
    used = [path.relative_to(shared) for path in found if recipe.group_of(path)]
    assert len(used) > 1000
    assert not {"test", "research"} & {part for path in used for part in path.parts}
    roads = [path for path in used if "dnit_roads" in path.parts and recipe.group_of(path).share]
    assert {recipe.group_of(path).role for path in roads} == {"speckle"}
    assert not any(path.stem.startswith("DF_020_") for path in roads)
