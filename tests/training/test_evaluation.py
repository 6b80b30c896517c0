"""Scores, and the command that reports them."""

import json
import shutil

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from support.slabs import UTM, command, draw, save

import geocrack
from geocrack import networks
from geocrack.core.pixels import ProbabilityMap
from geocrack.training.evaluation import MatchCounts, match_lines, score_tile
from geocrack.training.label_mask import Label, LabelledTile

PLAIN = networks.Description(name="plain", network="fast-unet")


def test_centre_line_iou_by_hand():
    labelled, found = np.zeros((2, 50, 200), bool)
    labelled[10, :100], found[14, :60], found[15, 150:] = True, True, True
    overlap = MatchCounts.between(labelled, found, 4)
    assert (overlap.recalled, overlap.false) == (60, 50)
    assert overlap.iou == 60 / 150


@pytest.mark.parametrize(
    ("width_px", "aside_px", "matches"),
    [(3, 4, True), (3, 5, False), (21, 10, True), (21, 12, False)],
)
def test_the_tolerance_is_4_px_or_half_the_label_s_width(width_px, aside_px, matches):
    crack, found = np.zeros((2, 100, 400), bool)
    crack[50 - width_px // 2 : 51 + width_px // 2] = found[50 + aside_px] = True
    middle = np.zeros_like(crack)
    middle[:, 50:350] = True
    assert MatchCounts.of_lines(match_lines(crack, found), found, middle).iou == matches


def test_the_scores_by_hand():
    labelled, found = np.zeros((2, 100, 400), bool)
    labelled[20:25, 50:250] = True
    found[21:26, 50:150] = found[70:75, 300:350] = True

    def segmenter(window, box):
        return ProbabilityMap(box=box, crack=found * np.uint8(255))

    rgb = np.dstack([np.where(found, 40, 160).astype(np.uint8)] * 3)
    tile = LabelledTile(name="", rgb=rgb, label_mask=labelled * np.uint8(Label.OUTLINE))
    figures = score_tile(segmenter, tile, PLAIN).score.figures()
    assert (figures["precision"], figures["recall"]) == (400 / 750, 400 / 1000)
    assert (figures["iou"], figures["pixel_accuracy"]) == (400 / 1350, 1 - 950 / 40_000)
    assert figures["f1"] == pytest.approx(800 / 1750)
    assert figures["f1_2px"] == pytest.approx(2 / (750 / 500 + 1000 / 509))
    # Half of 200 px is found, and 50 are false. A skeleton's ends move by a few pixels.
    assert figures["centre_line_iou"] == pytest.approx(100 / 250, abs=0.02)
    assert figures["share_found"] == pytest.approx(100 / 200, abs=0.02)
    assert figures["share_false"] == pytest.approx(50 / 150, abs=0.02)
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


def test_overwrite_replaces_an_evaluation_but_not_a_result(plain_cracks, tmp_path):
    result = geocrack.segment(plain_cracks / "images/0.png", tmp_path / "result")
    before = {path: path.read_bytes() for path in result.folder.rglob("*") if path.is_file()}
    run = command("evaluate", plain_cracks, "-o", result.folder, "--overwrite")
    assert run.exit_code == 1 and "a result" in run.stderr
    assert before == {path: path.read_bytes() for path in before}
    for _ in range(2):
        assert (
            command("evaluate", plain_cracks, "-o", tmp_path / "out", "--overwrite").exit_code == 0
        )


def test_its_files_tell_namesakes_apart_without_an_absolute_path(plain_cracks, home):
    for mask in plain_cracks.glob("masks/*"):  # dark cracks and a stray mask both get a notice
        cv2.imwrite(str(mask), 255 - cv2.imread(str(mask), 0))
    shutil.copytree(plain_cracks, home / "other")
    (home / "other/images/4.png").unlink()
    shutil.copy(networks.locate("fast-unet"), home / "m.safetensors")
    summary = geocrack.evaluate(["~/set", "~/other"], "~/scores", model="~/m.safetensors")

    assert summary["folder"] == str(home / "scores") and len(summary["notices"]) == 2
    names = pd.read_csv(home / "scores/pictures.csv")["picture"]
    assert {"set/images/0.png", "other/images/0.png"} < set(names)
    for file in (home / "scores").iterdir():
        assert home.name.encode() not in file.read_bytes()
