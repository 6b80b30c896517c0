"""Which of a user's files are images and which are their masks, judged by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from geocrack.core.errors import GeocrackError
from geocrack.segmentation.discover import Found

_MASK = r"masks?|labels?|lab|gts?|(?:ground)?truths?|annotations?|ann|annot|seg|segmentations?"
_IMAGE = r"images?|imgs?|photos?|pictures?|rgb|jpegimages"
_FILLER = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|cracks?|ground|binary|class|[\W_\d]")
"""What a folder's name may hold besides one of the words above."""
_AFFIX = re.compile(rf"^({_MASK}|{_IMAGE})([\W_]+|$)|[\W_]+({_MASK}|{_IMAGE})$")
"""One of those words at either end of a file's name."""
_TEST = re.compile(r"test(ing)?([\W_].*)?|.*[\W_]test")


def is_in_test_split(entry: Found) -> bool:
    """Whether a file lies in a folder such as `test`, below the folder that the user gave."""
    below = Path(entry.location).relative_to(entry.folder).parts[:-1] if entry.folder else ()
    return any(_TEST.fullmatch(part.casefold()) for part in below)


def pair_masks(found: Sequence[Found]) -> tuple[dict[Path, Path | None], list[Path]]:
    """Return each image with its mask or None, and the masks that have no image."""
    images, masks = _sort_files(found)
    if len(images) == len(masks) == 1:
        return {images[0]: masks[0]}, []
    namesakes = defaultdict(list)
    for image in images:
        namesakes[_bare_name(image)].append(image)
    pairs: dict[Path, Path | None] = dict.fromkeys(images)
    for mask in masks:
        candidates = namesakes[_bare_name(mask)]
        if not candidates:
            continue
        image = max(candidates, key=lambda each: _closeness(each, mask))
        rival = pairs[image]
        if rival and _closeness(image, rival) == _closeness(image, mask):
            cause = f"both {rival} and {mask} could be its mask"
            raise GeocrackError(image, cause, "Move one of them away")
        if not rival or _closeness(image, rival) < _closeness(image, mask):
            pairs[image] = mask
    used = set(pairs.values())
    return pairs, [mask for mask in masks if mask not in used]


def _sort_files(found: Sequence[Found]) -> tuple[list[Path], list[Path]]:
    """The images and the masks. A file such as a.png beside a.jpg is a mask."""
    paths = [Path(entry.location) for entry in found]
    photos = {path.with_suffix("") for path in paths if path.suffix.lower() in (".jpg", ".jpeg")}
    images, masks = [], []
    for path, entry in zip(paths, found, strict=True):
        is_beside_photo = path.suffix.lower() in (".png", ".bmp") and path.with_suffix("") in photos
        if is_beside_photo or _is_named_as_mask(entry):
            masks.append(path)
        else:
            images.append(path)
    return images, masks


def _bare_name(path: Path) -> str:
    return _AFFIX.sub("", path.stem.casefold())


def _is_named_as_mask(entry: Found) -> bool:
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
        if re.fullmatch(f"{_MASK}|{_IMAGE}", word):
            return bool(re.fullmatch(_MASK, word))
    return False


def _closeness(image: Path, mask: Path) -> tuple[int, int, bool]:
    """How many folders they share, how alike the others are named, and whether stems are equal."""
    first, second = (path.absolute().parent.parts for path in (image, mask))
    words = (set(re.split(r"[\W_]+", " ".join(parts).casefold())) for parts in (first, second))
    shared = sum(first[:depth] == second[:depth] for depth in range(1, len(first) + 1))
    return shared, -len(set.symmetric_difference(*words)), image.stem == mask.stem
