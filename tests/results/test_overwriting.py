"""What --overwrite may replace, and what it must refuse to."""

import shutil
import sqlite3
from contextlib import closing
from itertools import permutations

import pyogrio
import pytest
from results import scenes
from results.outputs import RESULT, put, run, texts, tree

from geocrack.core.errors import GeocrackError
from geocrack.results.atomic import atomic_folder
from geocrack.results.kinds import OutputKind
from geocrack.results.manifest import MANIFEST, SURVEY_MANIFEST, written_names


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    output = tmp_path_factory.mktemp("pristine") / "out"
    with atomic_folder(output, RESULT, overwrite=False) as staging:
        scenes.write(staging / "photo")
    return output


@pytest.fixture
def geopackage(pristine, tmp_path):
    """In a copy of a batch's result, under a name that needs quoting in a URI."""
    return shutil.copytree(pristine, tmp_path / "road #1 100% 路") / "photo" / "cracks.gpkg"


def connect(path):
    """With stand-ins for the functions that a GeoPackage's triggers name."""
    database = sqlite3.connect(path, isolation_level=None)
    for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
        database.create_function(f"ST_{name}", 1, lambda _: 0)
    return closing(database)


def test_existing_result_needs_overwrite(tmp_path):
    run(tmp_path, {"summary.json": "1"})
    with (
        pytest.raises(GeocrackError, match="Add --overwrite"),
        atomic_folder(tmp_path, RESULT, overwrite=False),
    ):
        pytest.fail("the run began")


@pytest.mark.parametrize("is_replacement", [False, True])
def test_strangers_file_of_our_name_is_refused_before_the_run(tmp_path, is_replacement):
    if is_replacement:
        run(tmp_path, {"map.html": "ours"})
    put(tmp_path, {"map.html": "mine"})
    with (
        pytest.raises(GeocrackError, match=r"map\.html"),
        atomic_folder(tmp_path, RESULT, overwrite=True),
    ):
        pytest.fail("the run began")
    assert texts(tmp_path) == {"map.html": "mine"}


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE cracks SET review = 'accepted' WHERE crack_id = 2",
        "UPDATE cracks SET geom = (SELECT geom FROM cracks WHERE fid = 1) WHERE fid = 2",
        "DELETE FROM cracks WHERE crack_id = 2",
        "INSERT INTO cracks (geom) SELECT geom FROM cracks LIMIT 1",
        "DELETE FROM coverage",
        "ALTER TABLE cracks ADD COLUMN remark TEXT",
        "CREATE TABLE remarks (remark TEXT)",
        "UPDATE layer_styles SET styleQML = 'mine'",
    ],
)
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_review_work_is_refused_before_the_run(geopackage, edit, journal):
    with connect(geopackage) as database:
        database.executescript(f"PRAGMA journal_mode={journal}; {edit}")
        refusal = pytest.raises(GeocrackError, match="review work")
        with refusal, atomic_folder(geopackage.parents[1], RESULT, overwrite=True):
            pytest.fail("the run began")


def test_review_work_done_during_the_run_is_refused_at_the_end(geopackage):
    output = geopackage.parents[1]
    with (
        pytest.raises(GeocrackError, match="review work"),
        atomic_folder(output, RESULT, overwrite=True) as new,
    ):
        put(new, {"summary.json": "1"})
        with connect(geopackage) as database:
            database.execute("UPDATE cracks SET review = 'accepted'")
    assert set(pyogrio.read_dataframe(geopackage, "cracks").review) == {"accepted"}
    assert {path.name for path in output.iterdir()} == {"photo", MANIFEST}


def test_open_geopackage_is_replaced_only_once_closed(geopackage):
    """A program that held the old file would save its edits into a deleted one."""
    output = geopackage.parents[1]
    with connect(geopackage) as database:
        database.executescript("VACUUM; PRAGMA journal_mode=WAL; SELECT * FROM cracks")
        with pytest.raises(GeocrackError, match="open in another program"):
            run(output, {}, overwrite=True)
    run(output, {"summary.json": "1"}, overwrite=True)
    assert set(tree(output)) == {"summary.json", MANIFEST}


@pytest.mark.parametrize("content", ["{", '{"files": {"../mine.txt": "0"}}', "[]"])
def test_damaged_manifest_deletes_nothing(tmp_path, content):
    put(tmp_path, {"mine.txt": "mine", f"out/{MANIFEST}": content})
    before = tree(tmp_path)
    with pytest.raises(GeocrackError, match="damaged"):
        run(tmp_path / "out", {}, overwrite=True)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("is_from_0_5", [False, True])
def test_no_output_replaces_or_joins_another_kind(tmp_path, is_from_0_5):
    for number, (held, incoming) in enumerate(permutations(OutputKind, 2)):
        output = tmp_path / str(number)
        run(output, dict.fromkeys(held.usual_files, ""), kind=held)  # "" is a valid database
        if is_from_0_5:
            [manifest] = output.glob(".geocrack-*.json")
            put(output, {manifest.name: manifest.read_text("utf-8").replace('"kind"', '"unused"')})
        before = tree(output)
        refusal = pytest.raises(GeocrackError, match=f"holds ({held.description}|another result)")
        with refusal, atomic_folder(output, incoming, overwrite=True):
            pytest.fail("the run began")
        assert tree(output) == before


@pytest.fixture(params=["", "photo/"], ids=["single", "batch"])
def surveyed(request, tmp_path):
    """The kind and files of a result or a batch, and the folder in it that has a survey too."""
    kind = OutputKind.BATCH if request.param else RESULT
    files = {f"{request.param}cracks.gpkg": "", "summary.json": "1"}
    folder = tmp_path / request.param
    run(tmp_path, files, kind=kind)
    run(folder, {"report.html": "1", "survey.csv": "1"}, kind=OutputKind.SURVEY, beside=folder)
    return kind, files, folder


def test_a_survey_goes_with_the_result_that_it_rated(tmp_path, surveyed):
    kind, files, folder = surveyed
    put(folder, {"notes.txt": "mine"})
    notices = []
    run(tmp_path, files, overwrite=True, kind=kind, on_notice=notices.append)
    left = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {"cracks.gpkg", "summary.json", "notes.txt", MANIFEST}
    assert written_names(tmp_path) == sorted(name.partition("/")[0] for name in files)
    assert len(notices) == 1 and "survey of the former result was removed" in notices[0]


def test_an_edited_survey_keeps_its_result(tmp_path, surveyed):
    kind, files, folder = surveyed
    put(folder, {"survey.csv": "my prices"})
    before = tree(tmp_path)
    with pytest.raises(GeocrackError, match=r"survey\.csv: has been edited"):
        run(tmp_path, files, overwrite=True, kind=kind)
    assert tree(tmp_path) == before


def test_a_new_survey_spares_the_result(surveyed):
    *_, folder = surveyed
    run(folder, {"report.html": "2"}, overwrite=True, kind=OutputKind.SURVEY, beside=folder)
    assert {"cracks.gpkg", "report.html", SURVEY_MANIFEST} <= set(tree(folder))
    assert "survey.csv" not in tree(folder)
