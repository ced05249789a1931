"""Registering one view to another from the scene itself.

Features suggest motions. Each is then tested on patches all over the overlap, which also refine it. A pose is given
only if exactly one motion passes.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from stereo.depth import DepthMap, RectifiedFrames
from stereo.geometry import Pose
from stereo.geometry.arrays import Floats
from stereo.mapping.bends import Bend
from stereo.mapping.estimates import PoseEstimate
from stereo.mapping.fitting import fit_motion
from stereo.mapping.hypotheses import suggest_motions
from stereo.mapping.keyframes import Keyframe, transfer
from stereo.mapping.patches import find_patches

REACH_PX = 6
_LEAST_CORRELATION = 0.3
_LEAST_MISMATCH = 0.004
_AGREES_PX = 1.0
_LEAST_PATCHES = 20
_LEAST_OVERLAP = 0.15
_FULL_REGION = 8  # patches
_REGIONS = 6  # a side
# A region agrees if this share of its patches do. By chance one in twenty does, and in other light under half.
_REGION_SHARE = 0.3
# The share of regions that must agree. With few patches, one or two like parts could make it up, so it rises.
_LEAST_AGREEMENT, _BY_CHANCE, _CHANCE_SPREAD = 0.45, 0.27, 2.2
# A second motion leaves doubt unless the first explains this much more of its overlap.
_CLEAR_LEAD = 0.15
_SAME_MOTION_PX = 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Registration:
    """Where one view was taken from, relative to another. It is false if that isn't known.

    Attributes:
        estimate: `reference_from_view`, between the rig's frames at the two views; or None.
        refusal: Why there is no pose, as a sentence.
        ambiguous: Whether the reason is that several poses fit.
        overlap: The share of the view's texture that lies in the reference's frame.
        agreement: The share of the overlap that was found where the pose puts it.
        patches: How many were found there.
        bend: What the pose leaves unexplained, smoothly over the view. A perfect calibration leaves nothing.
    """

    estimate: PoseEstimate | None = None
    refusal: str | None = None
    ambiguous: bool = False
    overlap: float = 0.0
    agreement: float = 0.0
    patches: int = 0
    bend: Bend = field(default_factory=Bend)

    def __bool__(self) -> bool:
        return self.estimate is not None

    @property
    def reference_from_view(self) -> Pose | None:
        return self.estimate.pose if self.estimate else None


_UNLIKE = Registration(refusal="The views show different things, or too little of the same.")
_BLANK = Registration(refusal="A view has too little texture with a depth. Add a tag, or supply poses.")
REPEATS = Registration(
    refusal="The scene repeats, so several poses fit. Take in something unique, add a tag, or supply poses.",
    ambiguous=True,
)


def register(
    view: DepthMap | RectifiedFrames | Keyframe,
    reference: DepthMap | RectifiedFrames | Keyframe,
    *,
    near: PoseEstimate | None = None,
) -> Registration:
    """Find the pose between two views of a scene, in any light and from any side that shows the same surface.

    Args:
        near: What is known of `reference_from_view` already. Poses that contradict it are passed over.
    """
    view, reference = Keyframe.of(view), Keyframe.of(reference)
    if min(len(view.corners), len(reference.corners)) < _LEAST_PATCHES / 2:
        return _BLANK
    passed: list[Registration] = []
    to_camera, to_rig = view.camera.camera_from_rig, reference.camera.camera_from_rig.inverse()
    guesses = [to_rig @ Pose.from_matrix(motion) @ to_camera for motion in suggest_motions(view, reference)]
    for guess in [*guesses, *([near.pose] if near else [])]:
        if not any(_same(view, reference, guess, each) for each in passed):
            found = refine(view, reference, guess)
            known = found.estimate is None or any(_same(view, reference, found.estimate.pose, each) for each in passed)
            if not known and not (near and found.estimate and near.contradicts(found.estimate)):
                passed.append(found)
    if not passed:
        return _UNLIKE
    best, *rivals = sorted(passed, key=lambda each: -each.agreement)
    return REPEATS if rivals and rivals[0].agreement > best.agreement - _CLEAR_LEAD else best


def refine(view: Keyframe, reference: Keyframe, guess: Pose, reach_px: int = REACH_PX) -> Registration:
    """Test and refine a `reference_from_view` that is right to about `reach_px`. The view may lack depth."""
    to_view, to_reference = view.camera.camera_from_rig, reference.camera.camera_from_rig
    for reach in (reach_px, REACH_PX):
        there, here, mismatch = _follow(reference, view, guess.inverse(), reach)
        here_back, there_back, mismatch_back = _follow(view, reference, guess, reach)
        expected = np.vstack([transfer(reference.transfer_to(view, guess.inverse()), there), here_back])
        there, here = np.vstack([there, there_back]), np.vstack([here, here_back])
        alike = np.isfinite(there[:, 2] + here[:, 0])
        if alike.sum() < _LEAST_PATCHES:
            return _UNLIKE
        start = (to_view @ guess.inverse() @ to_reference.inverse()).matrix
        # A patch across an edge in depth, or in changed shade, matches less well, and is placed less well too.
        precision = 1 / (np.append(mismatch, mismatch_back)[alike] + _LEAST_MISMATCH)
        fit = fit_motion(start, there[alike], here[alike], (reference.lifting, view.lifting), precision)
        guess = to_reference.inverse() @ Pose.from_matrix(fit.second_from_first).inverse() @ to_view
        landed = transfer(reference.transfer_to(view, guess.inverse()), there[alike])
        bend, left_px = Bend.fit(landed[:, :2], here[alike] - landed, view.camera.image_size)
        agrees = np.zeros(len(there), bool)
        agrees[alike] = left_px < _AGREES_PX
        # With a poor guess, patches were missed or badly warped. A hopeless one isn't worth another look.
        moved_px = np.abs(landed - expected[alike]).max(axis=1)
        if np.mean(moved_px > REACH_PX / 2) < 0.1 or agrees.mean() < _REGION_SHARE:
            break

    regions = _regions(expected[:, :2])
    tested, agreeing = np.bincount(regions), np.bincount(regions, agrees)
    # Each region counts alike, unless it has few patches: one like part must not vouch for a whole view.
    weights = np.minimum(tested, _FULL_REGION)
    agreement, patches = float(weights @ (agreeing > _REGION_SHARE * tested) / weights.sum()), int(agrees.sum())
    overlaps = view.overlap(reference, guess), reference.overlap(view, guess.inverse())
    needed = max(_LEAST_AGREEMENT, _BY_CHANCE + _CHANCE_SPREAD / np.sqrt(max(patches, 1)))
    if patches < _LEAST_PATCHES or agreement < needed or max(overlaps) < _LEAST_OVERLAP:
        return Registration(refusal=_UNLIKE.refusal, agreement=agreement, patches=patches)
    covariance = fit.covariance(regions[alike])
    # No rigid pose fits a bent view everywhere, so wherever it is used it may be off by as much as the bend.
    bent = landed + bend.at(landed[:, :2], view.camera.image_size)
    near = landed[:, 2] >= np.median(landed[:, 2]) / 2
    shifts_m = view.points_in_camera(bent[near]) - view.points_in_camera(landed[near])
    covariance[3:, 3:] += shifts_m.T @ shifts_m / len(shifts_m)
    between = PoseEstimate(Pose.from_matrix(fit.second_from_first), covariance)
    estimate = PoseEstimate.exact(to_reference.inverse()) @ between.inverse() @ PoseEstimate.exact(to_view)
    overlap = overlaps[0] if len(view.corners) else overlaps[1]
    return Registration(estimate=estimate, overlap=overlap, agreement=agreement, patches=patches, bend=bend)


def _follow(source: Keyframe, target: Keyframe, target_from_source: Pose, reach: int) -> tuple[Floats, Floats, Floats]:
    """Give the source's corners that should show in the target, where they do or else NaN, and their mismatch."""
    matrix, (corners, mismatch) = source.transfer_to(target, target_from_source), source.sharp_corners
    expected = transfer(matrix, corners)
    ahead = (expected[:, 2] > 0) & target.camera.sees(expected[:, :2])
    corners, expected, mismatch = corners[ahead], expected[ahead], mismatch[ahead]
    if not len(corners):
        return corners, expected, mismatch
    steps = [transfer(matrix, corners + step) - expected for step in np.column_stack([np.eye(2), source.plane[:2]])]
    (a, c), (b, d) = (step[:, :2].T for step in steps)
    warps = (np.array([[d, -b], [-c, a]]) / np.maximum(a * d - b * c, 1e-3)).transpose(2, 0, 1).copy()
    found = find_patches(source.grey, target.grey, corners, warps, expected, reach)

    inside = np.isfinite(found[:, 0])
    corners, found, mismatch = corners[inside], found[inside], mismatch[inside] + 1 - found[inside, 2]
    columns, rows = np.rint(found[:, :2]).astype(int).T
    tested = target.valid[rows, columns]
    alike = found[:, 2] > _LEAST_CORRELATION
    found[:, 2] = target.parallax_px[rows, columns]
    found[~alike] = np.nan
    found[alike], in_target = target.sharpen(found[alike])
    mismatch[alike] += in_target
    return corners[tested], found[tested], mismatch[tested]


def _regions(pixels: Floats) -> NDArray[np.intp]:
    """Number the cells of a grid laid over the pixels' extent."""
    low, span = pixels.min(axis=0), np.ptp(pixels, axis=0) + 1
    return ((pixels - low) / span * _REGIONS).astype(np.intp) @ [1, _REGIONS]


def _same(view: Keyframe, reference: Keyframe, pose: Pose, other: Registration) -> bool:
    assert other.estimate is not None
    first, second = (transfer(view.transfer_to(reference, each), view.corners) for each in (pose, other.estimate.pose))
    shared = reference.camera.sees(second[:, :2])
    return bool(shared.any() and np.median(np.linalg.norm(first - second, axis=1)[shared]) < _SAME_MOTION_PX)
