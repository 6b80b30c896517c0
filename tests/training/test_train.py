"""Whole trainings. They run for a number of crops, so that no result depends on the clock."""

import math
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
import torch
from support.slabs import UTM, command, draw, in_pixels, length_near, save

import geocrack
from geocrack import GeocrackError, networks
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow
from geocrack.inference import Segmenter
from geocrack.training import load_recipe, model_files
from geocrack.training.loop import Trainer
from geocrack.training.synthetic import SceneGenerator

QUICK = replace(load_recipe("fine-tune"), crop_px=96, batch=8, minutes=None)
BRIEF = replace(QUICK, batch=2, epochs=0.01)


@pytest.fixture(autouse=True)
def few_crops_to_quantise_on(monkeypatch):
    monkeypatch.setattr(model_files, "CALIBRATION_BATCHES", 4)


def ruin_from(share, gain, monkeypatch):
    """Make a training blow its kernels up by `gain` once that share of it is over."""
    steps = Trainer.steps

    def ruinous(trainer, *arguments):
        for done in steps(trainer, *arguments):
            if done >= share:
                for kernel in (each for each in trainer.network.parameters() if each.ndim == 4):
                    kernel.data *= gain
            yield done

    monkeypatch.setattr(Trainer, "steps", ruinous)


def test_it_learns_across_an_interruption_and_keeps_its_best_model(
    blue_lines, tmp_path, monkeypatch
):
    model = tmp_path / "blue.safetensors"
    recipe = replace(QUICK, epochs=45)
    ruin_from(1, 0, monkeypatch)

    def stop_late(share):
        if share > 0.85:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        geocrack.train(blue_lines, model, recipe=recipe, on_progress=stop_late)
    shares = []
    summary = geocrack.train(blue_lines, model, recipe=recipe, on_progress=shares.append)

    assert shares[0] > 0.8 and not list(tmp_path.glob("*.checkpoint"))
    assert summary["kept"] == "trained" and 0 < summary["kept_at"] < 0.85
    before, after = summary["validation"]["before"], summary["validation"]["after"]
    assert before["centre_line_iou"] == before["share_found"] == 0
    assert after["centre_line_iou"] > 0.8 and summary["warning"] is None
    assert after["share_found"] > 0.8 and after["share_false"] < 0.2
    report = {file.name for file in (tmp_path / "blue_training").glob("[!.]*")}
    assert report == {"curves.png", "samples.jpg", "summary.json"}
    result = geocrack.segment(blue_lines / "images/2.png", tmp_path / "out", model=model)
    assert result.cracks.length_px.max() == pytest.approx(193, rel=0.1)


def test_the_start_is_kept_if_training_made_it_worse(plain_cracks, tmp_path):
    recipe = tmp_path / "wild.toml"
    recipe.write_text('base = "fine-tune"\nlearning_rate = 40\ndrawn = 0\ncrop_px = 64', "utf-16")
    model = tmp_path / "model.safetensors"
    run = command("train", plain_cracks, "-o", model, "--recipe", recipe, "--minutes", 0.02)

    assert run.exit_code == 0 and "Warning: Training made the model worse" in run.stderr
    assert "Kept fast-unet unchanged" in run.stdout and "Share of the cracks found" in run.stdout
    record = networks.load(model).description.training
    scores = record["validation"]
    assert record["kept"] == "start" and scores["after"] == scores["before"]
    assert scores["trained"]["centre_line_iou"] < scores["before"]["centre_line_iou"]
    kept, start = (
        geocrack.segment(plain_cracks / "images/0.png", tmp_path / name, model=each).cracks
        for name, each in (("kept", model), ("start", "fast-unet"))
    )
    assert len(start) and kept.equals(start)


def scrawled(seed, shape):
    """A slab with cracks, and between them dark lines in a green smear, as of hoses in moss."""
    rgb, lines = draw(seed, [3] * 6, shape=shape)
    for line in lines[1::2]:
        points = np.rint(shapely.get_coordinates(line)).astype(np.int32)
        smear = cv2.polylines(np.zeros(shape, np.float32), [points], False, 1, 17)
        rgb = (rgb * (1 + cv2.blur(smear, (9, 9))[..., None] * (-0.35, 0.12, -0.3))).astype("u1")
    return rgb, lines[::2], lines[1::2]


def test_one_round_of_review_removes_a_repeated_false_alarm(tmp_path):
    rgb, cracks, hoses = scrawled(0, (800, 640))
    ortho = save(tmp_path / "ortho.tif", rgb)
    result = geocrack.segment(ortho, tmp_path / "ortho_cracks")
    run = command("train", ortho, result.folder, "-o", tmp_path / "early.safetensors")
    assert run.exit_code == 1 and "none of its lines has been reviewed" in run.stderr

    # The reviewer rejects the hoses, and leaves the rest as it is.
    is_false = [
        length_near([line], hoses, 4) > line.length / 2 for line in in_pixels(result.cracks)
    ]
    reviewed = result.cracks.assign(review=np.where(is_false, "rejected", "unreviewed"))
    reviewed.to_file(result.folder / "cracks.gpkg", layer="cracks")
    model = tmp_path / "site.safetensors"
    # In the crops of `QUICK`, the network would never see a crack that has a hose on each side.
    recipe = replace(load_recipe("fine-tune"), minutes=None, epochs=60)
    summary = geocrack.train([ortho, result.folder], model, recipe=recipe)
    assert summary["warning"] is None

    rgb, cracks, hoses = scrawled(1, (600, 512))
    other = save(tmp_path / "other.tif", rgb)

    def shares_found(model):
        found = geocrack.segment(other, tmp_path / "out", model=model, overwrite=True).cracks
        return [
            length_near(truth, in_pixels(found), 4) / shapely.length(truth).sum()
            for truth in (cracks, hoses)
        ]

    assert min(shares_found("fast-unet")) > 0.6
    real, false = shares_found(model)
    assert real > 0.9 and false < 0.1

    def cells(model):
        segmenter, box = Segmenter.load(model, "cpu"), Box(0, 0, 384, 384)
        scenes = [SceneGenerator()(np.random.default_rng(seed)) for seed in range(8)]
        found = [segmenter(ImageWindow(box=box, rgb=scene.rgb), box) for scene in scenes]
        return np.array([(each.surface > 100, each.sealed > 127) for each in found])

    assert (cells(model) == cells("fast-unet")).mean(axis=(0, 2, 3)).min() > 0.9


def test_a_script_needs_no_main_guard(plain_cracks, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, geocrack\n"
        "from geocrack.training import model_files\n"
        "multiprocessing.set_start_method('spawn')\n"
        "model_files.CALIBRATION_BATCHES = 1\n"
        "print('began')\n"
        "geocrack.train('set', minutes=0.001)\n",
        encoding="utf-8",
    )
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "began\n"), run.stderr
    assert (tmp_path / "model.safetensors").exists()


def test_paths_at_home_a_table_in_memory_and_a_refused_rename(home, monkeypatch):
    rgb, lines = draw(3, [3, 4], shape=(256, 384))
    save(home / "a.tif", rgb)
    truth = gpd.GeoSeries(lines, crs=32632).affine_transform(UTM.to_shapely())
    truth.buffer(1).to_file(home / "aoi.gpkg")
    shutil.copy(networks.locate("fast-unet"), home / "start.safetensors")
    (home / "r.toml").write_text('base = "fine-tune"\nbatch = 2\ncrop_px = 64', encoding="utf-8")
    refused, rename = set(), Path.replace

    def refuse_once(source, target):
        if target not in refused:
            refused.add(target)
            raise PermissionError(13, "a virus scanner holds it")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", refuse_once)
    paths = {"model": "~/start.safetensors", "recipe": "~/r.toml", "aoi": "~/aoi.gpkg"}
    summary = geocrack.train(["~/a.tif", truth], "~/m.safetensors", minutes=0.001, **paths)

    assert summary["pictures"] == 1 and summary["model"] == str(home / "m.safetensors")
    assert home / "m.safetensors" in refused and not list(Path().iterdir())
    description = networks.load(home / "m.safetensors").description
    written = (home / "m_training/summary.json").read_text(encoding="utf-8")
    assert description.name == "m" and home.name not in f"{description} {written}"


@pytest.mark.parametrize("gain", [1e4, math.nan], ids=["overflowing", "not a number"])
def test_a_run_that_diverged_is_a_clear_error(blue_lines, tmp_path, monkeypatch, gain):
    ruin_from(0, gain, monkeypatch)
    with pytest.raises(GeocrackError, match="the training diverged"):
        geocrack.train(blue_lines, tmp_path / "model.safetensors", recipe=BRIEF)
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_a_paper_s_recipe_counts_epochs_and_keeps_its_encoder_frozen_at_first(blue_lines, tmp_path):
    recipe = load_recipe("resnet-aspp-unet")
    options = {"depth": 18, "width": 4, "tile_px": 64}
    torch.manual_seed(0)
    start = networks.build(recipe.network, **options)
    frozen = replace(recipe.frozen, share=0.99)
    recipe = replace(recipe, options=options, imagenet=False, epochs=0.8, frozen=frozen)
    summary = geocrack.train(blue_lines, tmp_path / "m.safetensors", recipe=recipe)
    trained = networks.load(tmp_path / "m.safetensors").network
    assert summary["crops"] == 32  # two batches cover 0.8 of four pictures of nine crops
    assert torch.equal(
        trained.encoder.first[0].weight, start.encoder.first[0].weight.half().float()
    )
    assert not torch.equal(trained.crack.bias, start.crack.bias)


def test_a_model_of_0_5_0_gains_the_coverage_head_and_keeps_its_cracks(plain_cracks, tmp_path):
    description = networks.Description(name="old", network="fast-unet", format_version=3)
    old = networks.Model(networks.build("fast-unet").eval(), description)
    old.save(tmp_path / "old.safetensors")
    recipe = replace(
        load_recipe("open-data-coverage"), groups=[], batch=2, crop_px=96, crack_rate=0
    )
    output = tmp_path / "new.safetensors"
    geocrack.train(
        plain_cracks, output, model=tmp_path / "old.safetensors", recipe=recipe, minutes=1e-4
    )

    rgb = torch.from_numpy(draw(0, [3], shape=(96, 112))[0]).permute(2, 0, 1)[None]
    before, after = (
        networks.load(tmp_path / f"{x}.safetensors").network(rgb) for x in ("old", "new")
    )
    assert torch.equal(before.crack, after.crack)
    assert (before.cells.shape, after.cells.shape) == ((1, 2, 6, 7), (1, 6, 6, 7))


def test_a_picture_with_no_mask_is_named(blue_lines, tmp_path):
    (blue_lines / "masks/3.png").unlink()
    run = command("train", blue_lines, "-o", tmp_path / "model.safetensors")
    assert run.exit_code == 1 and "3.png: it has no mask" in run.stderr


def test_overwrite_replaces_only_a_model(blue_lines):
    picture = blue_lines / "images/0.png"
    before = picture.read_bytes()
    assert command("train", blue_lines, "-o", picture, "--overwrite").exit_code == 1
    assert picture.read_bytes() == before


def test_its_report_replaces_no_other_kind_of_output(plain_cracks, tmp_path):
    geocrack.evaluate(plain_cracks, tmp_path / "m_training")
    before = {path: path.read_bytes() for path in (tmp_path / "m_training").iterdir()}
    with pytest.raises(GeocrackError, match="an evaluation"):
        geocrack.train(plain_cracks, tmp_path / "m.safetensors", recipe=BRIEF, overwrite=True)
    assert before == {path: path.read_bytes() for path in before}


def test_a_teacher_is_trained_first_and_labels_what_has_no_labels(
    blue_lines, tmp_path, monkeypatch
):
    (blue_lines / "roads").mkdir()
    shutil.copy(blue_lines / "images/0.png", blue_lines / "roads/road.png")
    recipe = tmp_path / "taught.toml"
    recipe.write_text(
        """
        base = "open-data"
        batch = 4
        crop_px = 64
        groups = [
            { match = ["*/images/*"], role = "outline", share = 1 },
            { match = ["*/roads/*"], role = "unlabelled", share = 1 },
        ]
    """,
        encoding="utf-8",
    )
    small = {"network": "fast-unet", "imagenet": False, "batch": 4, "crop_px": 64}
    teachers_recipe = replace(load_recipe("teacher-open"), **small)
    monkeypatch.setattr(
        "geocrack.training.run.load_recipe", {teachers_recipe.name: teachers_recipe}.get
    )
    output, shares = tmp_path / "m.safetensors", []
    options = {"recipe": load_recipe(recipe), "minutes": 0.001, "on_progress": shares.append}
    pupil = geocrack.train(iter([blue_lines]), output, **options)
    assert shares == sorted(shares) and 0.5 in shares and shares[-1] == 1
    teacher = networks.load(tmp_path / "m_teacher.safetensors").description.training
    assert (teacher["recipe"], pupil["recipe"]) == ("teacher-open", "taught")
    assert pupil["pictures"] == teacher["pictures"] + 1


def test_no_teacher_is_trained_for_a_loss_that_imitates_none(blue_lines, tmp_path):
    small = {"network": "fast-unet", "imagenet": False, "batch": 4, "crop_px": 64, "groups": []}
    recipe = replace(load_recipe("teacher-open"), **small)
    geocrack.train(blue_lines, tmp_path / "m.safetensors", recipe=recipe, minutes=0.001)
    assert [path.name for path in tmp_path.glob("*.safetensors")] == ["m.safetensors"]
