"""Outputs made of a few text files, and what a folder then holds."""

from geocrack.results.atomic import atomic_folder
from geocrack.results.kinds import OutputKind
from geocrack.results.manifest import MANIFEST

RESULT = OutputKind.RESULT


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(output, files, overwrite=False, kind=RESULT, **options):
    with atomic_folder(output, kind, overwrite=overwrite, **options) as staging:
        put(staging, files)


def tree(folder):
    """Every file's bytes and every folder, hidden ones too."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def texts(folder):
    files = tree(folder).items()
    return {name: content.decode() for name, content in files if content and name != MANIFEST}
