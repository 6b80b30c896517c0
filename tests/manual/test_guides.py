"""The commands and Python in each guide, run in order as a reader would."""

import re
import shutil

import pyogrio
import pytest
from manual import pages
from manual.pages import ROOT
from PIL import ExifTags, Image
from support import slabs

GUIDES = [
    "README.md",
    "examples/README.md",
    "docs/reference/python.md",
    *(f"docs/guides/{name}.md" for name in ("road", "structures", "tunnel", "flight")),
]
OWN_PICTURES = ["dam.tif", "lining.tif", "trial.jpg", "facade/north.jpg", "facade/south.jpg"]


@pytest.fixture(scope="module")
def source_folder(tmp_path_factory):
    """The examples, and a slab with two cracks in place of each of the reader's own pictures."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", folder / "examples")
    picture, tags = Image.fromarray(slabs.draw(3, (3, 6), (384, 512))[0]), Image.Exif()
    lens = {"FocalLength": 8.8, "FocalPlaneXResolution": 414.5, "FocalPlaneResolutionUnit": 4}
    tags.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[key]: lens[key] for key in lens})
    for name in OWN_PICTURES:
        (folder / name).parent.mkdir(exist_ok=True)
        picture.save(folder / name, **({"exif": tags, "quality": 95} if ".jpg" in name else {}))
    return folder


@pytest.mark.parametrize("page", GUIDES)
def test_guide(page, source_folder, tmp_path, monkeypatch):
    shutil.copytree(source_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in pages.blocks(page):
        if language == "python":
            exec(compile(code, page, "exec"), names)
        for words in pages.commands(code):
            run = slabs.command(*words, *(["--minutes", "0.01"] if words[0] == "train" else []))
            assert run.exit_code == 0, f"{words}: {run.output}"

    results = list(tmp_path.glob("*_cracks/**/cracks.gpkg"))
    assert results
    assert all(pyogrio.read_info(path, layer="cracks")["features"] for path in results)
    promised = re.findall(r"`(\w+_(?:cracks|changes)/[\w./]*)`", pages.prose(page))
    assert [name for name in promised if not (tmp_path / name).exists()] == []
