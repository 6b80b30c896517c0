import hashlib
import itertools
import json
import shutil
from dataclasses import asdict, replace
from types import SimpleNamespace

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support.slabs import UTM, command, draw, in_pixels, length_near, save

import geocrack
from geocrack import networks
from geocrack.api.train import _warning
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow, ProbabilityMap
from geocrack.inference import Segmenter
from geocrack.networks import Logits
from geocrack.segmentation.discover import find
from geocrack.training import Example, Group, Mark, Overlap, load_recipe, loop, losses, quantising
from geocrack.training.evaluation import judge
from geocrack.training.labels.discover import find_labelled
from geocrack.training.labels.pairing import is_test
from geocrack.training.recipe import shipped_recipes
from geocrack.training.samples import Sample, TruthBand
from geocrack.training.sampling import Overlaid, crop
from geocrack.training.synthetic import SceneGenerator
from geocrack.training.targets import teach

PLAIN = networks.Description(name="plain", network="fast-unet")
QUICK = replace(load_recipe("fine-tune"), crop_px=96, batch=8)


@pytest.fixture
def steps(monkeypatch):
    """A clock on which a minute is 15 steps, so that no result depends on the machine."""
    ticks = itertools.count()
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: next(ticks) * 2.0))


@pytest.fixture(autouse=True)
def few_crops_to_round_on(monkeypatch):
    monkeypatch.setattr(quantising, "_CROPS", 48)


@pytest.fixture
def blue_lines(tmp_path):
    """A set whose "cracks" are ruled blue lines, which the default model must leave alone."""
    for folder in ("images", "masks"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    for seed in range(5):
        rgb, mask = draw(seed, [], shape=(192, 192))[0], np.zeros((192, 192), np.uint8)
        cv2.line(mask, (0, 30 * seed + 20), (191, 150 - 20 * seed), 1, 3)
        rgb[mask > 0] = (255, 140, 110)
        cv2.imwrite(str(tmp_path / f"set/images/{seed}.png"), rgb)
        cv2.imwrite(str(tmp_path / f"set/masks/{seed}.png"), mask)
    return tmp_path / "set"


def test_training_learns_new_labels_across_an_interruption(blue_lines, tmp_path, steps):
    model, shares = tmp_path / "blue.safetensors", []
    options = {"recipe": QUICK, "minutes": 6}

    def stop_halfway(share):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        geocrack.train(blue_lines, model, **options, on_progress=stop_halfway)
    summary = geocrack.train(blue_lines, model, **options, on_progress=shares.append)

    assert shares[0] > 0.25 and not list(tmp_path.glob("*.checkpoint"))
    before, after = (summary["validation"][when]["centre_line_iou"] for when in ("before", "after"))
    assert before == 0 and after > 0.8 and summary["warning"] is None
    assert {f.name for f in (tmp_path / "blue_training").glob("[!.]*")} == {
        "curves.png",
        "samples.jpg",
        "summary.json",
    }
    result = geocrack.segment(blue_lines / "images/2.png", tmp_path / "out", model=model)
    assert result.cracks.length_px.max() == pytest.approx(193, rel=0.1)


def test_a_model_of_format_version_2_runs_as_it_is_and_can_be_rounded(blue_lines, tmp_path):
    description, weights, _ = networks.read("fast-unet")
    digest = hashlib.sha256(b"".join(weights[key].tobytes() for key in sorted(weights)))
    stored = {"geocrack": json.dumps(asdict(description) | {"format_version": 2})}
    save_file(weights, old := tmp_path / "old.safetensors", stored | {"sha256": digest.hexdigest()})
    new = tmp_path / "new.safetensors"
    assert geocrack.train(blue_lines, new, model=old, recipe="round")["warning"] is None
    assert networks.read(new).description.training == description.training
    assert all(np.array_equal(x, weights[key]) for key, x in networks.read(new).weights.items())

    slab = save(tmp_path / "slab.tif", draw(0, [2, 5, 12], shape=(500, 650))[0])
    notices = []
    before, after = (
        geocrack.segment(slab, tmp_path / x.stem, model=x, on_notice=notices.append).summary
        for x in (old, new)
    )
    assert len(notices) == 1 and "old.safetensors has no 8-bit weights" in notices[0]
    assert before["settings"]["precision"] != after["settings"]["precision"] == "int8"
    assert after["totals"]["length_m"] == pytest.approx(before["totals"]["length_m"], rel=0.005)


def scrawled(seed, shape):
    """A slab with cracks, and between them dark lines in a green smear, as of hoses in moss."""
    rgb, lines = draw(seed, [3] * 6, shape=shape)
    for line in lines[1::2]:
        points = np.rint(shapely.get_coordinates(line)).astype(np.int32)
        smear = cv2.polylines(np.zeros(shape, np.float32), [points], False, 1, 17)
        rgb = (rgb * (1 + cv2.blur(smear, (9, 9))[..., None] * (-0.35, 0.12, -0.3))).astype("u1")
    return rgb, lines[::2], lines[1::2]


def test_one_round_of_review_removes_a_repeated_false_alarm(tmp_path, steps):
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
    summary = geocrack.train([ortho, result.folder], model, recipe=QUICK, minutes=11)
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
        predictor, box = Segmenter.of(model, "cpu"), Box(0, 0, 384, 384)
        scenes = [SceneGenerator()(np.random.default_rng(seed)) for seed in range(8)]
        found = [predictor(ImageWindow(box=box, rgb=scene.rgb), box) for scene in scenes]
        return np.array([(each.surface > 100, each.sealed > 127) for each in found])

    assert (cells(model) == cells("fast-unet")).mean(axis=(0, 2, 3)).min() > 0.9


def test_accepted_and_drawn_lines_are_cracks_and_the_rest_is_then_unknown(tmp_path):
    ortho = save(tmp_path / "ortho.tif", draw(0, [], shape=(200, 200))[0])
    lines = gpd.GeoSeries([shapely.LineString([(20, y), (180, y)]) for y in (30, 70, 110, 150)])
    rows = {"review": ["Accepted", "rejected", "unreviewed", None], "confidence": [1, 1, 1, None]}
    geometry = lines.affine_transform(UTM.to_shapely())
    gpd.GeoDataFrame(rows, geometry=geometry, crs=32632).to_file(tmp_path / "cracks.gpkg")
    [picture] = find_labelled([ortho, tmp_path / "cracks.gpkg"], [], test=False)
    [example] = picture.examples([picture.box])
    expected = [Mark.STROKE, Mark.REJECTED, Mark.UNKNOWN, Mark.STROKE]
    assert example.marks[30:160:40, 100].tolist() == expected


def test_a_result_s_review_is_read_from_memory_unless_its_file_was_edited(tmp_path):
    ortho = save(tmp_path / "a.tif", draw(3, [3, 4], shape=(256, 384))[0])
    result, notices = geocrack.segment(ortho, tmp_path / "out"), []

    def strongest_mark():
        [picture] = find_labelled([ortho, result], notices, test=False)
        return max(picture.labels.holds(picture.box))

    result.cracks["review"] = "accepted"
    assert strongest_mark() == Mark.STROKE and "edited" not in " ".join(notices)
    result.cracks.assign(review="rejected").to_file(result.folder / "cracks.gpkg", layer="cracks")
    assert strongest_mark() == Mark.REJECTED and "edited" in " ".join(notices)


def test_lines_in_memory_are_learnt_from(tmp_path, steps):
    rgb, lines = draw(3, [3, 4], shape=(256, 384))
    ortho = save(tmp_path / "a.tif", rgb)
    truth = gpd.GeoSeries(lines, crs=32632).affine_transform(UTM.to_shapely())
    model = tmp_path / "m.safetensors"
    summary = geocrack.train([ortho, truth], model, recipe=QUICK, minutes=0.1)
    assert summary["pictures"] == 1 and networks.load(model).description.name == "m"


def test_a_model_that_got_worse_says_so_even_when_quiet(tmp_path, steps):
    for seed in range(5):
        rgb, [line] = draw(seed, [3], shape=(128, 192))
        points = shapely.get_coordinates(line).astype(np.int32)
        cv2.imwrite(str(tmp_path / f"{seed}.jpg"), rgb)
        cv2.imwrite(str(tmp_path / f"{seed}.png"), cv2.polylines(rgb * 0, [points], False, 255, 2))
    recipe = tmp_path / "wild.toml"
    recipe.write_text('base = "fine-tune"\nlearning_rate = 40\ndrawn = 0\ncrop_px = 64')
    model = tmp_path / "model.safetensors"
    run = command("train", tmp_path, "-o", model, "--recipe", recipe, "--minutes", 0.3, "--quiet")
    assert run.exit_code == 0 and "Warning: The new model is worse" in run.stderr
    assert "worse" in networks.load(model).description.training["warning"]


@pytest.mark.parametrize("gain", [1e4, float("nan")], ids=["overflowing", "not a number"])
def test_a_run_that_diverged_is_a_clear_error(blue_lines, tmp_path, monkeypatch, gain):
    def diverge(network, *arguments, **options):
        for kernel in (each for each in network.parameters() if each.ndim == 4):
            kernel.data *= gain
        return loop.Effort()

    monkeypatch.setattr("geocrack.training.fit", diverge)
    run = command("train", blue_lines, "-o", tmp_path / "model.safetensors")
    assert run.exit_code == 1 and "the training diverged" in run.stderr
    assert not (tmp_path / "model.safetensors").exists()


def test_losing_the_real_cracks_with_the_rejected_ones_is_worse():
    rgb, marks = np.full((100, 200, 3), 150, np.uint8), np.zeros((100, 200), np.uint8)
    marks[20:25, 20:180], marks[70:75, 20:180] = Mark.REJECTED, Mark.STANDING

    def score(*found):
        def finder(patch, box):
            return ProbabilityMap(box=box, crack=np.isin(marks, found) * np.uint8(255))

        return judge(finder, Example(name="", rgb=rgb, marks=marks), PLAIN).score

    before = score(Mark.REJECTED, Mark.STANDING)
    assert _warning(before, score(Mark.STANDING), "start") is None
    assert "finds 0% of the lines that were not rejected" in _warning(before, score(), "start")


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


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_recipe_builds_its_network(name):
    recipe = load_recipe(name)
    with torch.device("meta"):
        network = networks.build(recipe.network, **recipe.options)
    assert not recipe.imagenet or network.imagenet.startswith("timm/")


def test_a_misspelt_recipe_is_named(blue_lines, tmp_path):
    (tmp_path / "mine.toml").write_text('base = "fine-tune"\nlearningrate = 0.1')
    run = command("train", blue_lines, "--recipe", tmp_path / "mine.toml")
    assert run.exit_code == 1 and "mine.toml: learningrate" in run.stderr


def test_the_papers_losses_by_hand():
    pixels = torch.logit(torch.tensor([0.8, 0.4])), torch.tensor([1.0, 0.0]), torch.ones(2)
    focal = (-0.25 * 0.2**2 * np.log(0.8) - 0.75 * 0.4**2 * np.log(0.6)) / 2
    assert losses.mse(*pixels) == pytest.approx((0.04 + 0.16) / 2)
    assert losses.dice(*pixels) == pytest.approx(1 - 2.6 / 3.2)
    assert losses.focal_dice(*pixels) == pytest.approx(2 * focal, rel=1e-4)


def test_the_scores_by_hand():
    labelled, found = np.zeros((2, 100, 400), bool)
    labelled[20:25, 50:250] = True
    found[21:26, 50:150] = found[70:75, 300:350] = True

    def finder(patch, box):
        return ProbabilityMap(box=box, crack=found * np.uint8(255))

    rgb = np.dstack([np.where(found, 40, 160).astype(np.uint8)] * 3)
    example = Example(name="", rgb=rgb, marks=labelled * np.uint8(Mark.OUTLINE))
    figures = judge(finder, example, PLAIN).score.figures()
    assert (figures["precision"], figures["recall"]) == (400 / 750, 400 / 1000)
    assert (figures["iou"], figures["pixel_accuracy"]) == (400 / 1350, 1 - 950 / 40_000)
    assert figures["f1"] == pytest.approx(800 / 1750)
    assert figures["f1_2px"] == pytest.approx(2 / (750 / 500 + 1000 / 509))
    # Half of 200 px is found, and 50 are false. A skeleton's ends move by a few pixels.
    assert figures["centre_line_iou"] == pytest.approx(100 / 250, abs=0.02)
    assert figures["length_error"] == pytest.approx(150 / 200 - 1, abs=0.02)


def test_evaluate_scores_the_lines_that_segment_writes(tmp_path, monkeypatch):
    rgb, lines = draw(3, [3, 4], shape=(256, 384))
    save(tmp_path / "a.tif", rgb)
    result = geocrack.segment(tmp_path / "a.tif", tmp_path / "out", mask=True)
    truth = gpd.GeoSeries(lines, crs=32632).affine_transform(UTM.to_shapely())
    truth.to_file(tmp_path / "truth.gpkg")
    monkeypatch.chdir(tmp_path)
    summary = json.loads(command("evaluate", "a.tif", "truth.gpkg", "--json").stdout)
    error = result.cracks.length_px.sum() / shapely.length(lines).sum() - 1
    assert summary["centre_line_iou"] > 0.95 and summary["f1"] is None
    assert summary["length_error"] == pytest.approx(error, abs=0.05)

    run = command("evaluate", "a.tif", "out/mask.tif")
    assert run.exit_code == 0 and (tmp_path / "evaluation_2/worst.jpg").exists()
    assert pd.read_csv(tmp_path / "evaluation_2/pictures.csv")["f1"].tolist() == [1]


def test_a_picture_with_no_mask_is_named(blue_lines, tmp_path):
    (blue_lines / "masks/3.png").unlink()
    run = command("train", blue_lines, "-o", tmp_path / "model.safetensors")
    assert run.exit_code == 1 and "3.png: it has no mask" in run.stderr


def test_overwrite_replaces_only_a_model(blue_lines):
    picture = blue_lines / "images/0.png"
    before = picture.read_bytes()
    assert command("train", blue_lines, "-o", picture, "--overwrite").exit_code == 1
    assert picture.read_bytes() == before


def test_the_shipped_recipe_takes_no_test_split_and_no_research_set(shared):
    recipe = load_recipe("open-data")
    found = [path for path, folder in find(shared / "data") if not is_test(path, folder)]
    used = [path.relative_to(shared) for path in found if recipe.group_of(path)]
    assert len(used) > 1000
    assert not {"test", "research"} & {part for path in used for part in path.parts}
    assert {recipe.group_of(path).role for path in used if "dnit_roads" in path.parts} == {
        "unlabelled"
    }


def test_a_teacher_is_trained_first_and_labels_what_has_no_labels(
    blue_lines, tmp_path, monkeypatch
):
    (blue_lines / "roads").mkdir()
    shutil.copy(blue_lines / "images/0.png", blue_lines / "roads/road.png")
    recipe = tmp_path / "taught.toml"
    recipe.write_text("""
        base = "open-data"
        batch = 4
        crop_px = 64
        groups = [
            { match = ["*/images/*"], role = "outline", share = 1 },
            { match = ["*/roads/*"], role = "unlabelled", share = 1 },
        ]
    """)
    small = {"network": "fast-unet", "imagenet": False, "batch": 4, "crop_px": 64}
    lesson = replace(load_recipe("teacher-open"), **small)
    monkeypatch.setattr("geocrack.training.load_recipe", {lesson.name: lesson}.get)
    output, shares = tmp_path / "m.safetensors", []
    options = {"recipe": load_recipe(recipe), "minutes": 0.01, "on_progress": shares.append}
    pupil = geocrack.train(iter([blue_lines]), output, **options)
    assert shares == sorted(shares) and 0.5 in shares and shares[-1] == 1
    teacher = networks.load(tmp_path / "m_teacher.safetensors").description.training
    assert (teacher["recipe"], pupil["recipe"]) == ("teacher-open", "taught")
    assert pupil["pictures"] == teacher["pictures"] + 1


def test_no_teacher_is_trained_for_a_loss_that_imitates_none(blue_lines, tmp_path):
    small = {"network": "fast-unet", "imagenet": False, "batch": 4, "crop_px": 64, "groups": []}
    recipe = replace(load_recipe("teacher-open"), **small)
    geocrack.train(blue_lines, tmp_path / "m.safetensors", recipe=recipe, minutes=0.01)
    assert [path.name for path in tmp_path.glob("*.safetensors")] == ["m.safetensors"]


def test_only_a_teacher_can_label_an_overlaid_crack():
    rgb = np.full((200, 200, 3), 200, np.uint8)
    grey = Sample(rgb // 2, np.full((200, 200, 4), 255, np.uint8))
    rgb[98:102] = 20
    real = teach(rgb, rgb[..., 0] < 100, Group(match=[], role="outline", share=1))
    laid = Overlaid([lambda _: real], lambda _: grey)(np.random.default_rng(0))
    assert np.median(laid.rgb) == pytest.approx(100, abs=5) and laid.rgb.min() < 50
    assert not laid.truth[..., TruthBand.WEIGHT].any()

    truth, none = torch.from_numpy(laid.truth[None, :64, :64]), torch.empty(0)
    taught = Logits(torch.full((1, 1, 64, 64), -6.0), none)
    taught.crack[..., 30:34, :] = 6
    for term in ("teacher_crack", "teacher_thin", "teacher_soft"):
        own = torch.zeros_like(taught.crack, requires_grad=True)
        losses.total_loss({"thin": 1, term: 1}, Logits(own, none), truth, taught).backward()
        assert torch.equal(own.grad < 0, taught.crack > 0)


def test_a_loose_brush_is_not_taught():
    rgb, brush = np.full((100, 100, 3), 150, np.uint8), np.zeros((100, 100), bool)
    rgb[52:54], brush[42:58] = 40, True
    truth = teach(rgb, brush, Group(match=[], role="brush", share=1)).truth[:, 50]
    assert set(np.flatnonzero(truth[:, TruthBand.CRACK])) <= {51, 52, 53, 54}
    assert truth[52:54, TruthBand.CRACK].all()
    assert not truth[42:50, TruthBand.WEIGHT].any() and truth[:38, TruthBand.WEIGHT].all()


@given(seed=st.integers(0, 2**32), rows=st.integers(60, 300))
def test_a_crop_keeps_picture_and_truth_together(seed, rows):
    marked = np.indices((rows, 250)).sum(axis=0) % 80 < 40
    planes = np.dstack([marked * np.uint8(255)] * 4)
    part = crop(np.random.default_rng(seed), Sample(planes[..., :3].copy(), planes), 96)
    assert ((part.rgb[..., 0] > 127) == (part.truth[..., 0] > 0)).mean() > 0.97


def test_centre_line_iou_by_hand():
    labelled, found = np.zeros((2, 50, 200), bool)
    labelled[10, :100], found[14, :60], found[15, 150:] = True, True, True
    overlap = Overlap.between(labelled, found)
    assert (overlap.recalled, overlap.false) == (60, 50)
    assert overlap.iou == 60 / 150
