"""From photos of a board to observations."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stereo.calibration.boards import Board, Sighting
from stereo.calibration.observations import LeftOut, Observations
from stereo.capture import FrameSet, Source
from stereo.capture.frames import FrameInfo
from stereo.formats.images import Image
from stereo.geometry import Rig
from stereo.geometry.arrays import Floats
from stereo.support.errors import CalibrationError, InputError
from stereo.support.progress import progress
from stereo.support.threads import in_threads

log = logging.getLogger(__name__)

# Looking for other boards is slow, so after the first few images without ours, only some are searched.
_FIRST_MISSES, _MISS_STRIDE, _ENOUGH_VOTES = 8, 5, 40
# Where more than a quarter of the board's photos have another size, it is the user's to say which is meant.
_MIN_USUAL_SIZE_SHARE = 0.75

Size = tuple[int, int]


@dataclass
class _CameraViews:
    """What one camera has shown so far."""

    name: str
    info: FrameInfo
    first_image: str
    images: dict[int, tuple[str, Size]] = field(default_factory=dict)
    """Each view's file and size."""
    sightings: dict[int, Sighting] = field(default_factory=dict)

    def settle_size(self) -> Size:
        """Give the size at which it shows the board, and leave out a few strays of other sizes."""
        showing = Counter(self.images[view][1] for view in self.sightings or self.images)
        size, count = showing.most_common(1)[0]
        odd = {view: image for view, image in self.images.items() if image[1] != size}
        if count < _MIN_USUAL_SIZE_SHARE * showing.total() and self.sightings:
            usual = next(label for label, each in self.images.values() if each == size)
            label, other = next(image for view, image in odd.items() if view in self.sightings)
            raise InputError(
                f"Camera {self.name!r} has images of different sizes: {usual} is {size[0]}x{size[1]}, but {label} is "
                f"{other[0]}x{other[1]}. A calibration holds for one size. "
                "Remove the odd images, and don't turn, crop or resize any."
            )
        for view, (label, other) in odd.items():
            log.warning("%s is left out: %s.", label, _odd_size(other, size))
            self.sightings.pop(view, None)
        return size

    def left_out(self, used: Mapping[int, Sighting], size: Size) -> Iterator[LeftOut]:
        for view, (label, own_size) in self.images.items():
            if own_size != size:
                yield LeftOut(self.name, label, _odd_size(own_size, size))
            elif view not in self.sightings:
                yield LeftOut(self.name, label, "the board was not found in it")
            elif view not in used:
                yield LeftOut(self.name, label, f"it shows {self.sightings[view].board}, unlike most of the photos")

    def check_same(self, info: FrameInfo, image: str) -> None:
        """Refuse an image that one calibration can't share with the first."""
        for what, first, this in (
            ("device", self.info.serial, info.serial),
            ("readout", self.info.readout, info.readout),
        ):
            if first != this and None not in (first, this):
                raise InputError(
                    f"Camera {self.name!r} changes its {what} from {first} in {self.first_image} to {this} in {image}. "
                    "Calibrate from images of one device, with one region, binning and mirroring."
                )

    def read_as(self, printed: Board) -> dict[int, Sighting]:
        """Give the sightings that fit one layout, so that all images number the points alike."""
        return {
            view: reading
            for view, sighting in self.sightings.items()
            for reading in (sighting, *sighting.alternatives)
            if reading.board == printed
        }


@dataclass
class _OtherBoards:
    """A vote on which board the images show, among those in which the stated one wasn't found."""

    stated: Board
    misses: int = 0
    votes: Counter[Board] = field(default_factory=Counter)

    def search(self, image: Image, hits: int) -> None:
        self.misses += 1
        early = self.misses <= _FIRST_MISSES
        in_doubt = hits <= self.misses and self.votes.total() < _ENOUGH_VOTES
        if in_doubt and (early or self.misses % _MISS_STRIDE == 0):
            other = self.stated.recognise(image)
            if other not in (None, self.stated):
                self.votes[other] += 1 if early else _MISS_STRIDE

    def renumbered(self, hits: int) -> Board | None:
        """Give the stated board with other ids, if more images show that."""
        boards = (board for board, votes in self.votes.most_common() if votes > hits)
        return next((board for board in boards if board.renumbers(self.stated)), None)

    def check(self, hits: int) -> None:
        """Refuse if the stated board was never found, or only as a part of a larger one."""
        # A board that is partly hidden looks smaller, so the largest of the common answers is the right one.
        common = [board for board, votes in self.votes.items() if 3 * votes >= max(self.votes.values())]
        renumbered = self.renumbered(hits)
        shown = renumbered or max(common, key=lambda board: len(board.points_m), default=None)
        if shown is None:
            if not hits:
                raise CalibrationError(
                    f"None of the {self.misses} images shows {self.stated}, or a board of that kind in another size. "
                    + self.stated.advice_if_unseen
                )
        elif not hits or renumbered or (len(shown.points_m) > len(self.stated.points_m) and self.votes[shown] > hits):
            raise CalibrationError(
                f"The images don't show {self.stated}, but {shown}. "
                f"If that is your board, use --board {shown} ({shown!r} in Python)."
            )


def find_corners(source: Iterable[Mapping[str, Image]], board: Board) -> Observations:
    """Find the board in every image of a source. Each frame set becomes a view, whether or not it shows the board.

    Raises:
        InputError: An image can't be read, or many of a camera's images differ in size.
        CalibrationError: The images don't show this board. The message says which they show, if any.
    """
    # Other ids show only once many images have been searched for the stated ones, so those are then read again.
    stored = bool(source.origin.files) if isinstance(source, Source) else isinstance(source, Sequence)
    return _find(source, board, may_read_again=stored)


def _find(source: Iterable[Mapping[str, Image]], board: Board, *, may_read_again: bool) -> Observations:
    cameras: dict[str, _CameraViews] = {}
    others, keys, hits = _OtherBoards(board), [], 0

    def look(numbered: tuple[int, Mapping[str, Image]]) -> tuple[FrameSet, dict[str, Sighting | None]]:
        view, images = numbered
        frames = images if isinstance(images, FrameSet) else FrameSet(images, key=str(view))
        return frames, {name: board.sight(image) for name, image in frames.items()}

    # A plain generator may refill the arrays that it has yielded, so only a Source is read ahead.
    looked = (in_threads if isinstance(source, Source) else map)(look, enumerate(_frame_sets(source)))
    for view, (frames, sighted) in enumerate(looked):
        keys.append(frames.key)
        for name, image in frames.items():
            size, info = (image.shape[1], image.shape[0]), frames.info[name]
            label = str(info.path or f"view {frames.key}")
            if info.path and frames.clock == "video":
                label += f", view {frames.key}"
            camera = cameras.setdefault(name, _CameraViews(name, info, label))
            camera.check_same(info, label)
            camera.images[view] = label, size
            if (sighting := sighted[name]) is None:
                others.search(image, hits)
            else:
                # The next image is most likely printed the same way, so that way is tried first.
                camera.sightings[view], board, hits = sighting, sighting.board, hits + 1
    if not cameras:
        raise InputError("The source holds no images. Give one with photos of the board.")
    if may_read_again and (renumbered := others.renumbered(hits)):
        log.info("The board is printed as %s, and is read that way.", renumbered)
        return _find(source, renumbered, may_read_again=False)
    others.check(hits)

    sizes = {name: camera.settle_size() for name, camera in cameras.items()}
    names = [name for name in (source.names if isinstance(source, Source) else cameras) if name in cameras]
    ordered = {name: cameras[name] for name in names}
    printed = _printed_layout([sighting for camera in cameras.values() for sighting in camera.sightings.values()])
    if printed != others.stated:
        log.info("The board is printed as %s, and was read that way.", printed)
    sightings = {name: camera.read_as(printed) for name, camera in ordered.items()}
    for name, camera in ordered.items():
        log.info("Camera %s shows the board in %d of %d images.", name, len(sightings[name]), len(camera.images))
    left_out = [photo for name in names for photo in cameras[name].left_out(sightings[name], sizes[name])]
    unread = source.unread if isinstance(source, Source) else ()
    left_out += [LeftOut(None, str(file.path), file.reason) for file in unread if file.key is None]
    return Observations(
        printed,
        pixels={name: _stack(sightings[name], len(keys), printed) for name in names},
        image_sizes={name: sizes[name] for name in names},
        keys=keys,
        serials={name: camera.info.serial for name, camera in ordered.items() if camera.info.serial},
        readouts={name: camera.info.readout for name, camera in ordered.items() if camera.info.readout},
        sightings=sightings,
        photos={name: {view: label for view, (label, _) in camera.images.items()} for name, camera in ordered.items()},
        left_out=tuple(left_out),
    )


def remeasure(observations: Observations, rig: Rig) -> Observations:
    """Measure the points again now that the lenses are known, which tell exactly how the print is bent around each.

    The cameras' poses aren't used. Points that didn't come from `find_corners`, or were changed since, are kept.
    """
    if not observations.sightings:
        return observations
    pixels = {name: views.copy() for name, views in observations.pixels.items()}
    for name, views in pixels.items():
        for view, sighting in observations.sightings.get(name, {}).items():
            if view < len(views):
                as_found = (views[view] == sighting.first_pixels).all(axis=1)
                views[view, as_found] = sighting.pixels_through(rig[name])[as_found]
    return replace(observations, pixels=pixels)


def _frame_sets(source: Iterable[Mapping[str, Image]]) -> Iterable[Mapping[str, Image]]:
    if not isinstance(source, Source):
        return progress(source, "Finding the board")
    if source.live and source.count is None:
        raise InputError("A live source never ends. Record the board first, and find its corners in the recording.")
    return progress(source.colour_unneeded().with_incomplete(), "Finding the board", source.count)


def _odd_size(size: Size, usual: Size) -> str:
    return "it is {}x{}, and the camera's others are {}x{}".format(*size, *usual)


def _stack(sightings: Mapping[int, Sighting], views: int, board: Board) -> Floats:
    pixels = np.full((views, len(board.points_m), 2), np.nan)
    for view, sighting in sightings.items():
        pixels[view] = sighting.first_pixels
    return pixels


def _printed_layout(sightings: list[Sighting]) -> Board:
    """Give the layout that most images show, of those that can tell."""
    certain = [sighting for sighting in sightings if not sighting.alternatives]
    return Counter(sighting.board for sighting in certain or sightings).most_common(1)[0][0]
