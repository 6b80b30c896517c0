"""Which of a user's files are pictures, and which are their masks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from geocrack.core.errors import GeocrackError
from geocrack.segmentation.discover import Found

_MASK = r"masks?|labels?|lab|gts?|(?:ground)?truths?|annotations?|ann|annot|seg|segmentations?"
_PICTURE = r"images?|imgs?|photos?|pictures?|rgb|jpegimages"
_FILLER = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|cracks?|ground|binary|class|[\W_\d]")
_AFFIX = re.compile(rf"^({_MASK}|{_PICTURE})([\W_]+|$)|[\W_]+({_MASK}|{_PICTURE})$")
_TEST = re.compile(r"test(ing)?([\W_].*)?|.*[\W_]test")


def is_test(path: Path, folder: Path | None) -> bool:
    """Whether it lies in a test split below the folder that the user gave."""
    below = path.relative_to(folder).parts[:-1] if folder else ()
    return any(_TEST.fullmatch(part.casefold()) for part in below)


def pair(found: Sequence[Found]) -> tuple[dict[Path, Path | None], list[Path]]:
    """Each picture with its mask or None, and the masks that have no picture."""
    is_mask = {Path(entry.location): _is_mask(entry) for entry in found}
    # a.png beside a.jpg
    photos = {path.with_suffix("") for path in is_mask if path.suffix.lower() in (".jpg", ".jpeg")}
    for path in is_mask:
        is_mask[path] |= path.suffix.lower() in (".png", ".bmp") and path.with_suffix("") in photos
    masks = [path for path in is_mask if is_mask[path]]
    pictures = [path for path in is_mask if not is_mask[path]]
    if len(pictures) == len(masks) == 1:
        return {pictures[0]: masks[0]}, []
    namesakes: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for path in is_mask:
        namesakes[_AFFIX.sub("", path.stem.casefold())][is_mask[path]].append(path)
    pairs: dict[Path, Path | None] = dict.fromkeys(pictures)
    for own_pictures, own_masks in namesakes.values():
        for mask in own_masks if own_pictures else ():
            ranks = [_kinship(picture, mask) for picture in own_pictures]
            picture = own_pictures[ranks.index(max(ranks))]
            if other := pairs[picture]:
                if _kinship(picture, other) == max(ranks):
                    cause = f"both {other} and {mask} could be its mask"
                    raise GeocrackError(picture, cause, "Move one of them away")
                mask = max(other, mask, key=lambda each: _kinship(picture, each))
            pairs[picture] = mask
    used = set(pairs.values())
    return pairs, [mask for mask in masks if mask not in used]


def _is_mask(entry: Found) -> bool:
    """By its own name, or else by that of the nearest folder that says what it holds."""
    path = Path(entry.location)
    affix = _AFFIX.search(path.stem.casefold())
    if affix and re.fullmatch("masks?|labels?|gt", affix[1] or affix[3]):
        return True
    folders = [path.absolute().parent.name]
    if entry.folder:
        folders = [entry.folder.resolve().name, *path.relative_to(entry.folder).parts[:-1]]
    for name in reversed(folders):
        word = _FILLER.sub("", name.casefold())
        if re.fullmatch(f"{_MASK}|{_PICTURE}", word):
            return bool(re.fullmatch(_MASK, word))
    return False


def _kinship(picture: Path, mask: Path) -> tuple[int, int, bool]:
    """How many folders they share from the top, how alike the others are named, and the stem."""
    first, second = (path.absolute().parent.parts for path in (picture, mask))
    words = (set(re.split(r"[\W_]+", " ".join(parts).casefold())) for parts in (first, second))
    shared = sum(first[:depth] == second[:depth] for depth in range(1, len(first) + 1))
    return shared, -len(set.symmetric_difference(*words)), picture.stem == mask.stem
