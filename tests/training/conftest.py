import cv2
import numpy as np
import pytest
import shapely
from support.slabs import draw


def write_set(folder, images_and_masks):
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for number, (rgb, mask) in enumerate(images_and_masks):
        cv2.imwrite(str(folder / f"images/{number}.png"), rgb)
        cv2.imwrite(str(folder / f"masks/{number}.png"), mask)
    return folder


@pytest.fixture
def blue_lines(tmp_path):
    """A set whose "cracks" are ruled blue lines, which the default model leaves alone."""

    def pair(seed):
        rgb = draw(seed, [], shape=(192, 192))[0]
        mask = np.zeros((192, 192), np.uint8)
        cv2.line(mask, (0, 30 * seed + 20), (191, 150 - 20 * seed), 1, 3)
        rgb[mask > 0] = (255, 140, 110)
        return rgb, mask

    return write_set(tmp_path / "set", map(pair, range(5)))


@pytest.fixture
def plain_cracks(tmp_path):
    """A set of cracks that the default model finds already."""

    def pair(seed):
        rgb, [line] = draw(seed, [3], shape=(128, 192))
        points = shapely.get_coordinates(line).astype(np.int32)
        return rgb, cv2.polylines(np.zeros((128, 192), np.uint8), [points], False, 255, 2)

    return write_set(tmp_path / "set", map(pair, range(5)))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Makes `tmp_path` the home folder, and works in a folder inside it."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path
