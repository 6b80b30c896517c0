"""The project file, as people write it."""

import pytest

from geocrack.core.errors import GeocrackError
from geocrack.results.document.project import Project, read_project

EXPECTED = Project(client="Müller", inspection_date="4 May 2026", conclusions="One.\n\nNote: two.")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('client = "Müller"\ndate = 2026-05-04\nconclusions = ["One.", "Note: two."]', "utf-8"),
        ('[job]\nclient="Müller"\ndate="2026-5-4"\nconclusions="One.\\n\\nNote: two."', "utf-16"),
        ("Client: Müller\r\nDate: 4 May 2026\r\nConclusions:\r\nOne.\r\n\r\nNote: two.", "utf-8"),
        ("client = “Müller”\nconclusions = One.\n\nNote: two.\ndate = May 4, 2026\n", "utf-8-sig"),
    ],
)
def test_every_usual_way_of_writing_it_reads_the_same(tmp_path, text, encoding):
    (tmp_path / "project.txt").write_bytes(text.encode(encoding))
    assert read_project(tmp_path / "project.txt") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('cleint = "Acme"', "no key cleint"),
        ("client: Acme\nclient: Other", "given twice"),
        ('date = "03/04/2026"', "more than one date"),
        ('logo = "nothing.png"', "does not exist"),
        ('logo = "project.toml"', "cannot be read"),
        ("Dear Sir,", "no line such as"),
        ("", "no line such as"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    (tmp_path / "project.toml").write_text(text)
    with pytest.raises(GeocrackError, match=cause):
        read_project(tmp_path / "project.toml")
