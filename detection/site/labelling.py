"""The reviewed findings as a training set."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detection.data.preprocessing import GREY
from detection.findings import Finding
from detection.reporting.pictures import outline_in_image
from detection.site.history import History, Stage
from detection.site.records import Pictures
from detection.site.store import PICTURES, Store
from stereo.formats.images import decode_image, encode_image
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_folder

_OUR_FILES = "[0-9a-f]" * 32


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """What a training set holds.

    Attributes:
        boxes: By class, those of the site's models included.
        false_alarms: Dismissed and accepted findings, which are left as background.
        greyed_out: Findings on the same photos that nobody has judged.
    """

    photos: int
    boxes: Mapping[str, int]
    false_alarms: int
    greyed_out: int

    def __str__(self) -> str:
        boxes = ", ".join(f"{count} {label}" for label, count in self.boxes.items() if count) or "no boxes"
        text = f"{self.photos} photo(s) with {boxes}, and {self.false_alarms} false alarm(s) as background."
        return text + f" {self.greyed_out} finding(s) that nobody has judged are greyed out." * bool(self.greyed_out)


def write_labels(store: Store, output: PathLike, *, overwrite: bool) -> Labelled:
    """Write YOLO labels for each kept photo that shows a reviewed finding."""
    if Path(output).resolve().is_relative_to(store.folder.resolve()):
        raise InputError(f"The output {output} lies in the site {store.folder}. Choose a folder outside it.")
    # `train --start` keeps only the classes that a data set names, so it names all that the models knew.
    classes: dict[str, int] = {}
    tally, written, false_alarms, greyed_out = Counter[str](), set[str](), 0, 0
    with atomic_folder(output, overwrite=overwrite, inputs=[store.folder]) as draft:
        for folder in ("images", "labels"):
            (draft / folder).mkdir()
        for known, pictures, stages, jpeg in _reviewed_photos(store):
            for label in known:
                classes.setdefault(label, len(classes))
            image, rows = decode_image(jpeg, pictures.photo), []
            unjudged = np.zeros(image.shape[:2], bool)
            for finding in pictures.marked:
                stage = stages.get(finding.id)
                if finding.severity is None or (stage and stage.review == "confirmed"):
                    label = stage.label if stage else finding.label
                    rows.append((finding, classes.setdefault(label, len(classes))))
                    tally[label] += 1
                elif stage and stage.is_set_aside:
                    false_alarms += 1
                else:
                    unjudged[_window(finding)] = True
                    greyed_out += 1
            for finding, _ in rows:
                unjudged[_window(finding)] = False
            image[unjudged] = GREY
            stem = Path(pictures.photo).stem
            written.add(stem)
            (draft / "images" / pictures.photo).write_bytes(encode_image(image, ".jpg") if unjudged.any() else jpeg)
            text = "".join(_row(finding, class_id, image.shape[1::-1]) for finding, class_id in rows)
            (draft / "labels" / f"{stem}.txt").write_text(text, "utf-8")
        if not written:
            raise InputError(f"{store.folder} has no reviewed finding. Judge some with `stereo-detect review`.")
        (draft / "classes.txt").write_text("".join(f"{label}\n" for label in classes), "utf-8")
    # What an earlier export wrote may rest on decisions that were undone, and on other class numbers.
    for stale in (*Path(output).glob(f"images/{_OUR_FILES}.jpg"), *Path(output).glob(f"labels/{_OUR_FILES}.txt")):
        if stale.stem not in written:
            stale.unlink()
    boxes = {label: tally[label] for label in classes}
    return Labelled(photos=len(written), boxes=boxes, false_alarms=false_alarms, greyed_out=greyed_out)


def _reviewed_photos(store: Store) -> Iterator[tuple[tuple[str, ...], Pictures, dict[str, Stage], bytes]]:
    """Give each with its visit's classes, and its visit's stage of each defect."""
    with store.reading() as records:
        assets = records.assets_with_defects()
    for asset in assets:
        with store.reading() as records:
            history = History.of(records, asset)
            stages: dict[str, dict[str, Stage]] = {}
            photos: dict[str, tuple[Stage, Pictures]] = {}
            for course in history.courses() if history else ():
                for stage in (one for one in course.stages if one.was_sighted):
                    stages.setdefault(stage.visit.id, {})[course.id] = stage
                    if stage.review and (pictures := stage.sighting.pictures):
                        photos[pictures.photo] = stage, pictures
            found = [
                (stage.visit.classes, pictures, stages[stage.visit.id], store.read(PICTURES, name))
                for name, (stage, pictures) in photos.items()
            ]
        yield from found


def _window(finding: Finding) -> tuple[slice, slice]:
    left, top, right, bottom = finding.xyxy.clip(0).round().astype(int)
    return np.s_[top:bottom, left:right]


def _row(finding: Finding, class_id: int, size: tuple[int, ...]) -> str:
    """An outline, or else a box by its centre and size."""
    corners = (outline_in_image(finding) / size).clip(0, 1)
    least, most = corners.min(axis=0), corners.max(axis=0)
    numbers = corners.ravel() if len(finding.outline_px or ()) >= 3 else [*(least + most) / 2, *(most - least)]
    return f"{class_id} {' '.join(f'{number:.6f}' for number in numbers)}\n"
