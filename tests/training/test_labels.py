"""However labels are saved, they land on the same pixels."""

import base64
import json

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from PIL import Image, ImageOps
from support.slabs import UTM, draw, save

import geocrack
from geocrack import GeocrackError
from geocrack.training import load_recipe
from geocrack.training.dataset import split_labels
from geocrack.training.label_mask import Label
from geocrack.training.labels.discover import find_labelled

CRACK = np.zeros((96, 128), bool)
CRACK[10:16, 8:70] = CRACK[10:50, 8:12] = True
RGB = np.dstack([np.where(CRACK, 40, 160).astype(np.uint8)] * 3)
WHITE = CRACK * np.uint8(255)


def put(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def read(data, test=False, **options):
    pictures, _ = find_labelled(data, test=test, **options)
    return [tile for each in pictures for tile in each.read_tiles([each.box])]


def photo(path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return put(path, RGB, exif=exif, quality=95)


def palette():
    image = Image.fromarray(CRACK.view(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", CRACK),
        ("a.png", CRACK.view(np.uint8)),
        ("a.png", 1 - CRACK.view(np.uint8)),
        ("A.PNG", 255 - WHITE),
        ("a.jpg", 255 - WHITE),
        ("a.tif", CRACK.astype(np.float32)),
        ("a.png", CRACK * np.uint16(65535)),
        ("a.png", palette()),
        ("a.png", np.dstack([WHITE | 255, ~WHITE, ~WHITE])),
        ("a.png", np.dstack([WHITE, WHITE * 0, WHITE * 0, WHITE])),
    ],
)
def test_a_mask_of_any_kind(tmp_path, name, pixels):
    put(tmp_path / "images/a.jpg", RGB)
    put(tmp_path / "masks" / name, pixels)
    [tile] = read(tmp_path)
    assert np.array_equal(tile.label_mask, CRACK * Label.OUTLINE)


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("train_img/{}.jpg", "train_lab/{}.png"),
        ("Images/day1/{}.png", "Ground Truth/day1/{}.png"),
        ("{}.png", "{}_mask.png"),
        ("{}.jpg", "{}.png"),
        ("images/img_{}.png", "labels/label_{}.png"),
        ("site{}/images/1.png", "site{}/masks/1.png"),
        ("images/site{}/1.png", "masks/site{}/1.png"),
    ],
)
def test_the_usual_layouts(tmp_path, picture, mask):
    for number in (1, 2):
        put(tmp_path / picture.format(number), np.roll(RGB, 20 * number, axis=0))
        put(tmp_path / mask.format(number), np.roll(WHITE, 20 * number, axis=0))
    tiles = read(tmp_path)
    assert len(tiles) == 2
    assert all(np.array_equal(each.crack, each.rgb[..., 0] < 100) for each in tiles)


def test_polarity_that_one_mask_cannot_show_comes_from_its_folder_or_is_refused(tmp_path):
    half = np.zeros_like(WHITE)
    half[:52] = 255
    put(tmp_path / "images/a.png", RGB), put(tmp_path / "masks/a.png", half)
    with pytest.raises(GeocrackError, match=r"a\.png: 54% of it is light"):
        read(tmp_path)
    for name, mask in (("b", ~WHITE), ("c", WHITE | 255)):
        put(tmp_path / f"images/{name}.png", RGB), put(tmp_path / f"masks/{name}.png", mask)
    a, _, c = read(tmp_path)
    _, notices = find_labelled(tmp_path, test=False)
    assert np.array_equal(a.crack, half == 0) and not c.crack.any() and "dark" in notices[0]


@pytest.mark.parametrize(
    ("mask", "message"),
    [(CRACK + np.eye(96, 128, 60, np.uint8) * 2, "values 0, 1, 2"), (WHITE[:90], "128 x 90 px")],
)
def test_a_mask_that_cannot_be_right_is_refused(tmp_path, mask, message):
    put(tmp_path / "images/a.png", RGB), put(tmp_path / "masks/a.png", mask)
    with pytest.raises(GeocrackError, match=message):
        read(tmp_path)


def test_training_never_takes_a_test_split_and_scoring_takes_only_that(tmp_path):
    for split in ("train", "Test"):
        put(tmp_path / f"{split}/images/{split}.png", RGB)
        put(tmp_path / f"{split}/masks/{split}.png", WHITE)
    assert [each.name for each in read(tmp_path)] == ["train.png"]
    assert [each.name for each in read(tmp_path, test=True)] == ["Test.png"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_drawn_on_a_turned_photo(tmp_path, orientation):
    path = photo(tmp_path / "images/a.jpg", orientation)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(path)))[..., 0] < 100
    for mask in (shown, CRACK):  # from an editor, and from `segment --mask`
        put(tmp_path / "masks/a.png", mask)
        assert np.array_equal(read(tmp_path)[0].crack, CRACK)

    area = shapely.union_all([shapely.box(x, y, x + 1, y + 1) for y, x in np.argwhere(shown)])
    shapes = [
        {"label": "Crack", "points": list(area.simplify(0).exterior.coords)},
        {"label": "joint", "points": [[0, 0], [90, 90]], "shape_type": "line"},
    ]
    sizes = dict(zip(("imageHeight", "imageWidth"), shown.shape, strict=True))
    (labels := tmp_path / "a.json").write_text(
        json.dumps({"shapes": shapes, "imagePath": "images\\a.jpg"} | sizes), "utf-8-sig"
    )
    assert np.array_equal(read(labels)[0].crack, CRACK)


def test_a_labelme_file_may_hold_its_own_picture(tmp_path):
    data = base64.b64encode(cv2.imencode(".png", RGB)[1]).decode()
    line = {"label": "1", "points": [[8, 13], [70, 13]], "shape_type": "linestrip"}
    stored = {"shapes": [line], "imagePath": "gone.png", "imageData": data}
    (tmp_path / "a.json").write_text(json.dumps(stored), "utf-16")
    [tile] = read(tmp_path)
    assert np.array_equal(tile.rgb, RGB) and (tile.label_mask[12, 8:70] == Label.STROKE).all()
    (tmp_path / "a.json").write_text(json.dumps(stored | {"shapes": []}), "utf-8")
    assert not read(tmp_path)[0].label_mask.any()
    (tmp_path / "a.json").write_text(json.dumps(stored)[:-20], "utf-8")
    with pytest.raises(GeocrackError, match="cannot be read as a labelme file"):
        read(tmp_path)


def test_a_box_around_a_crack_is_not_taken_for_its_outline(tmp_path):
    put(tmp_path / "a.png", RGB)
    shapes = [
        {"label": "crack", "points": points, "shape_type": "rectangle"}
        for points in ([[8, 10], [70, 16]], [[4, 4], [80, 60]])
    ]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.png"}), "utf-8")
    [tile] = read(tmp_path)
    assert tile.crack[10:16, 8:70].all() and tile.crack.sum() == 6 * 62
    assert tile.label_mask[40, 40] == Label.UNKNOWN and tile.label_mask[80, 80] == Label.BACKGROUND


def test_every_shape_of_labelme_s_own_example(shared):
    [tile] = read(shared / "samples/labels")
    assert tile.label_mask[80, 80] == tile.label_mask[80, 450] == Label.UNKNOWN  # boxes
    inside = [(195, 130), (120, 360), (467, 354)]
    assert {tile.label_mask[y, x] for x, y in inside} == {Label.OUTLINE}
    assert {tile.label_mask[y, x] for x, y in [(174, 201), (345, 174), (480, 275)]} == {
        Label.STROKE
    }
    assert not any(tile.label_mask[y, x] for x, y in [(420, 308), (480, 240), (240, 130)])


@pytest.fixture
def drawn(tmp_path):
    """An orthomosaic, and its cracks in map coordinates."""
    rgb, lines = draw(1, [3, 3], shape=(1000, 1100))
    layer = gpd.GeoSeries(lines, crs="EPSG:32632").affine_transform(UTM.to_shapely())
    return save(tmp_path / "ortho.tif", rgb), layer


def test_lines_and_polygons_in_any_crs(drawn, tmp_path):
    ortho, layer = drawn
    layer[:1].to_crs(4326).to_file(tmp_path / "lines.gpkg")
    layer[1:].buffer(0.004).to_crs(3857).to_file(tmp_path / "areas.shp")
    [tile] = read([ortho, tmp_path / "lines.gpkg", tmp_path / "areas.shp"])
    dark = tile.rgb[..., 1] < 90
    assert (tile.label_mask[:500][dark[:500]] == Label.STROKE).mean() > 0.95
    assert (tile.label_mask[500:][dark[500:]] == Label.OUTLINE).mean() > 0.95
    assert (tile.label_mask == Label.UNKNOWN).mean() > 0.3

    [tile] = read([ortho, tmp_path / "lines.gpkg"], aoi=layer[:1].buffer(9).to_frame("geometry"))
    assert not (tile.label_mask == Label.UNKNOWN).any()
    layer.translate(100).to_file(tmp_path / "elsewhere.gpkg")
    with pytest.raises(GeocrackError, match=r"elsewhere\.gpkg: its labels lie on none"):
        read([ortho, tmp_path / "elsewhere.gpkg"])


def test_a_table_in_memory_is_a_layer(drawn):
    ortho, layer = drawn
    for table in (layer, layer.to_frame("lines")):
        [tile] = read([ortho, table])
        assert tile.crack[tile.rgb[..., 1] < 90].mean() > 0.95


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_each_result_of_a_batch_finds_its_own_photo_among_namesakes(tmp_path):
    for seed, day in enumerate(("monday", "friday")):
        put(tmp_path / f"photos/{day}/DJI_1.png", draw(seed, [4], shape=(200, 256))[0])
    batch = geocrack.segment(tmp_path / "photos", tmp_path / "out", gsd="2mm")
    for path in batch.folder.glob("*/cracks.gpkg"):
        gpd.read_file(path, layer="cracks").assign(review="accepted").to_file(path, layer="cracks")
    tiles = read([tmp_path / "photos", batch.folder])
    assert len(tiles) == 2
    for tile in tiles:
        dark = tile.rgb[..., 1] < 90
        assert tile.crack[dark].mean() > 0.9 and tile.crack.sum() < 4 * dark.sum()


def test_held_out_ground_is_never_learnt_from(drawn, tmp_path):
    ortho, layer = drawn
    rows, columns = np.indices((1000, 1100))  # each pixel's colour gives its place away
    save(ortho, np.dstack([rows // 8, columns // 8, rows * 0 + 128]).astype(np.uint8))
    layer.to_file(tmp_path / "lines.gpkg")
    (scratch := tmp_path / "scratch").mkdir()
    data, recipe = [ortho, tmp_path / "lines.gpkg"], load_recipe("fine-tune")
    dataset = split_labels(data, recipe, seed=0, aoi=None, crop_px=192, scratch=scratch, workers=1)

    def places(rgb):
        return set(map(tuple, rgb[::8, ::8, :2].reshape(-1, 2).tolist()))

    rng, anywhere = np.random.default_rng(0), dataset.sources[-1][0]
    learnt = set().union(*(places(anywhere(rng).rgb) for _ in range(100)))
    scored = [
        e.rgb[e.core.top : e.core.bottom, e.core.left : e.core.right] for e in dataset.held_out
    ]
    held = set().union(*map(places, scored))
    assert dataset.split_by == "area" and held and len(learnt) > 4 * len(held)
    assert not held & learnt


@pytest.mark.parametrize("field", ["review", "Review"])
def test_accepted_and_drawn_lines_are_cracks_and_the_rest_is_then_unknown(tmp_path, field):
    ortho = save(tmp_path / "ortho.tif", draw(0, [], shape=(200, 200))[0])
    lines = gpd.GeoSeries([shapely.LineString([(20, y), (180, y)]) for y in (30, 70, 110, 150)])
    rows = {field: ["Accepted", "rejected", "unreviewed", None], "confidence": [1, 1, 1, None]}
    geometry = lines.affine_transform(UTM.to_shapely())
    gpd.GeoDataFrame(rows, geometry=geometry, crs=32632).to_file(tmp_path / "cracks.gpkg")
    [picture], _ = find_labelled([ortho, tmp_path / "cracks.gpkg"], test=False)
    [tile] = picture.read_tiles([picture.box])
    expected = [Label.STROKE, Label.REJECTED, Label.UNKNOWN, Label.STROKE]
    assert tile.label_mask[30:160:40, 100].tolist() == expected


def test_a_result_s_review_is_read_from_memory_unless_its_file_was_edited(tmp_path):
    ortho = save(tmp_path / "a.tif", draw(3, [3, 4], shape=(256, 384))[0])
    result = geocrack.segment(ortho, tmp_path / "out")

    def highest_label_and_whether_edited():
        [picture], notices = find_labelled([ortho, result], test=False)
        return max(picture.labels.labels_in(picture.box)), "edited" in " ".join(notices)

    result.cracks["review"] = "accepted"
    assert highest_label_and_whether_edited() == (Label.STROKE, False)
    result.cracks.assign(review="rejected").to_file(result.folder / "cracks.gpkg", layer="cracks")
    assert highest_label_and_whether_edited() == (Label.REJECTED, True)
