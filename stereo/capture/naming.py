"""Tell the camera and the view from the names of files."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stereo.capture.timestamps import as_one_number, come_in_bunches, find_stamp, moments
from stereo.support.errors import InputError

Token = str | int
Key = tuple[Token, ...]

_ROLES = {
    **dict.fromkeys(["left", "l", "lft", "links", "gauche", "izquierda", "左"], "left"),
    **dict.fromkeys(["middle", "mid", "m", "centre", "center", "c"], "middle"),
    **dict.fromkeys(["right", "r", "rgt", "rechts", "droite", "derecha", "右"], "right"),
    **dict.fromkeys(["top", "upper"], "top"),
    **dict.fromkeys(["bottom", "lower"], "bottom"),
}
_RIG_ORDER = list(dict.fromkeys(_ROLES.values()))
_CAMERA_WORDS = {"cam", "camera"}
# Words that mark a result saved beside the photos.
_RESULTS = {"conf", "confidence", "corners", "depth", "disp", "disparity", "gt", "mask", "masks", "preview"}
_TOKEN = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\dA-Za-z_]+")
MAX_CAMERAS_BY_NUMBER = 8
_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
# Basler's and FLIR's have eight digits. The pylon Viewer writes MODEL__SERIAL__DATE_TIME_NUMBER.
_SERIAL = re.compile(rf"(?<=__)\d{{8}}(?=__)|(?<!\d)(?!{_DATE})[1-9]\d{{7}}(?!\d)")
_VIEWER = re.compile(r".*__\d{8}__\d{8}_\d{9}_(\d+)")
_KITTI_PAIR = {"image_2", "image_3"}
_LEAST_SERIAL = 10_000

SAY_WHICH = (
    "Say which files are whose: --camera left='*_a.png' --camera right='*_b.png' "
    "(cameras={'left': '*_a.png', 'right': '*_b.png'} in Python)."
)


@dataclass(frozen=True)
class View:
    """The files of one moment, by camera."""

    key: str
    files: dict[str, Path]


def tokens(text: str) -> Key:
    """Split a name into lower-case words and numbers, so that `Left_01` equals `left1`."""
    return tuple(map(_token, _words(text)))


def _words(text: str) -> list[str]:
    return _TOKEN.findall(unicodedata.normalize("NFC", text))


def _token(word: str) -> Token:
    return int(word) if word.isdecimal() else word.casefold()


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts `2` before `10`."""
    return [(token, "") if isinstance(token, int) else (-1, token) for token in tokens(text)] + [(-2, text)]


def role_of(label: str) -> str | None:
    """The place in the rig that a label such as `stereo_L` or `leftcam` gives, if it gives exactly one."""
    words = [re.sub("cam(era)?|im(age|g)?s?", "", word) for word in tokens(label) if isinstance(word, str)]
    roles = {_ROLES[word] for word in words if word in _ROLES}
    return roles.pop() if len(roles) == 1 else None


def is_result(label: str) -> bool:
    """Tell a label such as `disp_occ_0` or `left_mask` from a camera's."""
    words = set(tokens(label))
    return bool(words & _RESULTS) and not words & _CAMERA_WORDS


def name_cameras(labels: Iterable[str]) -> dict[str, str]:
    """Map camera names to labels, in rig order. A label that tells its camera's place is named after it."""
    roles = {label: role_of(label) for label in labels}
    uses = Counter(roles.values())
    # Alone, a letter such as the c of a, b and c tells no place.
    placed = len(uses.keys() - {None}) > 1
    named = {role if placed and role and uses[role] == 1 else label: label for label, role in roles.items()}
    return {name: named[name] for name in sorted(named, key=_rig_order)}


def _rig_order(name: str) -> tuple[int, list[tuple[int, str]]]:
    return _RIG_ORDER.index(name) if name in _RIG_ORDER else len(_RIG_ORDER), natural_order(name)


def pair(files: Mapping[str, Mapping[Path, str]], labels: Mapping[str, str] | None = None) -> list[View]:
    """Pair files by what their names share, never by their places in a list.

    Args:
        files: For each camera, its files and the part of each one's name that may tell the view.
        labels: For each camera, its folder or pattern. Numbers in it tell the camera and not the view.
    """
    if len(files) == 1:
        [(name, own)] = files.items()
        stems = Counter(own.values())
        views = [View(text if stems[text] == 1 else path.name, {name: path}) for path, text in own.items()]
        return sorted(views, key=lambda view: natural_order(view.key))
    words = {name: {path: _words(text) for path, text in own.items()} for name, own in files.items()}
    readings = [words, {name: _without_camera(own, (labels or {}).get(name, name)) for name, own in words.items()}]
    if times := moments(files):
        readings.append(_as_first_of_moment(words, times))
    best = max(readings, key=_shared_views)
    if 2 * _shared_views(best) <= sum(map(len, words.values())):
        best = max(best, {name: _without_serial(own) for name, own in files.items()}, key=_shared_views)
    views_by_key: dict[Key, View] = {}
    for name, own_words in best.items():
        for path, parts in own_words.items():
            key = (files[name][path] if best is words else "_".join(parts)) or path.resolve().parent.name
            view = views_by_key.setdefault(tuple(map(_token, parts)), View(key, {}))
            if name in view.files:
                raise InputError(
                    f"{view.files[name]} and {path} both seem to be view {key!r} of camera {name!r}. "
                    f"Move one away. Or: {SAY_WHICH}"
                )
            view.files[name] = path
    return sorted(views_by_key.values(), key=lambda view: natural_order(view.key))


def _shared_views(words: Mapping[str, Mapping[Path, list[str]]]) -> int:
    seen = Counter(key for own in words.values() for key in {tuple(map(_token, parts)) for parts in own.values()})
    return sum(cameras for cameras in seen.values() if cameras > 1)


def _as_first_of_moment(
    words: Mapping[str, Mapping[Path, list[str]]], times: Mapping[str, Mapping[Path, int]]
) -> dict[str, dict[Path, list[str]]]:
    """Give the files of each moment the words of the first camera that has one."""
    first: dict[int, list[str]] = {}
    return {
        name: {path: first.setdefault(times[name][path], parts) for path, parts in own.items()}
        for name, own in words.items()
    }


def _without_serial(texts: Mapping[Path, str]) -> dict[Path, list[str]]:
    """Keep the numbers in one camera's names, but for a long one that they all share, which is no date."""
    if all(map(_VIEWER.fullmatch, texts.values())) and len({text.rpartition("_")[0] for text in texts.values()}) == 1:
        return {path: [text.rpartition("_")[2]] for path, text in texts.items()}
    numbers = {path: re.findall(r"\d+", text) for path, text in texts.items()}
    shared = set.intersection(*map(set, numbers.values())) if numbers else set()
    serials = {number for number in shared if int(number) >= _LEAST_SERIAL and not re.fullmatch(_DATE, number)}
    # In the start of a name such as 1767609070_0001, a long number is a time.
    serials -= {number for number in serials if (stamp := find_stamp(number)) and stamp.time}
    kept = {path: [number for number in own if serials and number not in serials] for path, own in numbers.items()}
    return {path: kept[path] or _words(text) for path, text in texts.items()}


def _without_camera(words: Mapping[Path, list[str]], label: str) -> dict[Path, list[str]]:
    """Drop what all of one camera's names start or end with, but for numbers that may count views."""
    own = set(tokens(label))
    names = [[_token(word) for word in parts] for parts in words.values()]
    first, shortest = names[0], min(map(len, names))

    def marks_camera(at: int) -> bool:
        after_camera_word = at not in (0, -len(first)) and first[at - 1] in _CAMERA_WORDS
        could = isinstance(first[at], str) or first[at] in own or after_camera_word
        return could and all(name[at] == first[at] for name in names)

    dropped = {at for at in range(-shortest, shortest) if marks_camera(at)}
    return {
        path: [word for at, word in enumerate(parts) if not {at, at - len(parts)} & dropped]
        for path, parts in words.items()
    }


Reading = Callable[[str], tuple[str, str] | None]
"""Splits a file's stem into its camera's label and the rest."""


def _cut(stem: str, start: int, end: int) -> str:
    return "_".join(part for part in (stem[:start].strip(" _-."), stem[end:].strip(" _-.")) if part)


def _by_role(roles: set[str], which: int) -> Reading:
    def read(stem: str) -> tuple[str, str] | None:
        found = [word for word in _TOKEN.finditer(stem) if _ROLES.get(word[0].casefold()) in roles]
        return (_ROLES[found[which][0].casefold()], _cut(stem, *found[which].span())) if found else None

    return read


def _by_camera_number(stem: str) -> tuple[str, str] | None:
    found = re.search(r"(?<![a-z])cam(?:era)?[ _-]?(\d+)", stem, re.IGNORECASE)
    return (f"cam{found[1]}", _cut(stem, *found.span())) if found else None


def _by_serial(stem: str) -> tuple[str, str] | None:
    found = _SERIAL.search(stem)
    if found is None or not re.search(r"\d", rest := _cut(stem, *found.span())):
        return None
    return found[0], stem if _VIEWER.fullmatch(stem) else rest


def _by_words(stem: str) -> tuple[str, str] | None:
    label = "_".join(word for word in tokens(stem) if isinstance(word, str))
    numbers = "_".join(re.findall(r"\d+", stem))
    return (label, numbers) if label and numbers else None


def _middlebury(stem: str) -> tuple[str, str] | None:
    return {"im0": ("left", ""), "im1": ("right", "")}.get(stem)


def _kitti(stem: str) -> tuple[str, str] | None:
    return (stem, "") if stem in _KITTI_PAIR else None


def sort_by_camera(paths: Sequence[Path]) -> dict[str, dict[Path, str]]:
    """Find the cameras in one folder's file names, as `pair` takes them. Empty if the names tell none."""
    paths = [path for path in paths if not is_result(path.stem)] or paths
    sideways = {"left", "middle", "right"}
    readings = [_by_role(sideways, 0), _by_role(sideways, -1), _by_camera_number]
    readings += [_by_role({"top", "bottom"}, 0), _by_serial, _by_words]
    if not any(re.fullmatch(r"im([2-9]|\d\d+)", path.stem) for path in paths):
        readings.append(_middlebury)
    if {path.stem for path in paths} == _KITTI_PAIR:
        readings.append(_kitti)
    sortings = [_sort_by(reading, paths) for reading in readings]
    # The reading that explains the most files wins, and the earlier one on a tie.
    return max(sortings, key=lambda sorting: sum(map(len, sorting.values())))


def _sort_by(reading: Reading, paths: Sequence[Path]) -> dict[str, dict[Path, str]]:
    groups: dict[str, dict[Path, str]] = defaultdict(dict)
    for path in paths:
        if found := reading(path.stem):
            groups[found[0]][path] = found[1]
    keys = {label: set(map(tokens, own.values())) for label, own in groups.items()}
    if len(groups) > 1 and (times := moments(groups)):
        keys = {label: {(count,) for count in own.values()} for label, own in times.items()}
    seen = Counter(key for own in keys.values() for key in own)
    most = max(map(len, keys.values()), default=0)

    def is_camera(label: str) -> bool:
        shared = sum(seen[key] > 1 for key in keys[label])
        if reading is _by_serial:  # Or else the long number counts the views.
            return len(groups) <= min(most, MAX_CAMERAS_BY_NUMBER) or all(
                map(_VIEWER.fullmatch, groups[label].values())
            )
        says_so = label in ("left", "right") or (reading is _by_camera_number and len(keys[label]) > 1)
        return says_so or 2 * shared > most or (shared > 0 and reading is not _by_words)

    cameras = name_cameras(filter(is_camera, groups))
    # camera_1.png to camera_20.png are twenty views, not twenty cameras.
    if len(cameras) < 2 or (most == 1 and len(cameras) > MAX_CAMERAS_BY_NUMBER // 2):
        return {}
    return {name: groups[label] for name, label in cameras.items()}


def may_hide_cameras(paths: Sequence[Path]) -> bool:
    """Whether most names have a twin that differs in one part, which takes few values, as `7_0` and `7_1` do."""
    stems = [path.stem for path in paths if not is_result(path.stem)]
    names = {tokens(as_one_number(stem)) for stem in stems}
    for length in {len(name) for name in names}:
        alike = [name for name in names if len(name) == length]
        for at in range(length):
            rests = Counter(name[:at] + name[at + 1 :] for name in alike)
            twinned = [name for name in alike if rests[name[:at] + name[at + 1 :]] > 1]
            few = len({name[at] for name in twinned}) <= MAX_CAMERAS_BY_NUMBER
            counts_views = len({tuple(part for part in rest if isinstance(part, int)) for rest in rests}) > 1
            if few and counts_views and 2 * len(twinned) > len(names):
                return True
    return come_in_bunches(stems)
