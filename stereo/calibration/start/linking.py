"""Where the cameras are, from the board poses that each found alone, whichever way round it counted the corners."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.geometry.rotations import align_points
from stereo.support.errors import CalibrationError

MIN_SHARED_VIEWS = 3
_PROPOSING_VIEWS, _VOTING_VIEWS = 12, 36


@dataclass(frozen=True, eq=False)
class Links:
    camera_from_rig: Floats
    """(C, 4, 4)"""
    turns: NDArray[np.intp]
    """(C, V): which of the board's symmetries brings each image into the order of the view's first."""
    camera_from_board: Floats
    """(C, V, 4, 4), after those turns."""


def spanning_tree(seen: NDArray[np.bool_], names: Sequence[str]) -> list[tuple[int, int]]:
    """Reach every camera from the first, through the pairs that share the most views."""
    shared = seen.astype(np.intp) @ seen.T
    reached, pairs = [0], []
    while rest := [camera for camera in range(len(names)) if camera not in reached]:
        count, known, new = max(((shared[a, b], a, b) for a in reached for b in rest), key=lambda link: link[0])
        if count < MIN_SHARED_VIEWS:
            counts = "; ".join(f"{names[b]} and {names[a]}: {shared[a, b]}" for b in rest for a in reached)
            raise CalibrationError(
                f"Nothing ties {', '.join(repr(names[b]) for b in rest)} to the rig. Views shared: {counts}. "
                f"Add at least {MIN_SHARED_VIEWS} views in which such a pair sees the board at the same moment."
            )
        reached.append(new)
        pairs.append((known, new))
    return pairs


def link_cameras(
    camera_from_board: Floats,
    seen: NDArray[np.bool_],
    points: Floats,
    symmetries: Sequence[NDArray[np.intp]],
    names: Sequence[str],
) -> Links:
    """Chain the cameras by the relative poses on which most views agree, and settle each image's corner order."""
    turn_motions = np.array([align_points(points, points[order]) for order in symmetries])
    turned = camera_from_board[:, :, None] @ turn_motions
    outline = board_outline(points)
    camera_from_rig = np.tile(np.eye(4), (len(names), 1, 1))
    for known, new in spanning_tree(seen, names):
        views = _spread(np.flatnonzero(seen[known] & seen[new]), _VOTING_VIEWS)
        new_from_known = _agreed_pose(camera_from_board[known, views], turned[new, views], outline)
        if new_from_known is None:
            raise CalibrationError(
                f"The views that {names[known]!r} and {names[new]!r} share fit equally well with the board turned "
                "round, so the rig could be either of two. Add shared views with the board moved and tilted."
            )
        camera_from_rig[new] = new_from_known @ camera_from_rig[known]

    in_rig = camera_from_rig[:, None, None, :3, :3].mT @ turned[..., :3, :3]
    first_to_see = in_rig[seen.argmax(axis=0), np.arange(seen.shape[1]), 0]
    turns = np.einsum("cvsij,vij->cvs", in_rig, first_to_see).argmax(axis=2) * seen
    return Links(camera_from_rig, turns, np.take_along_axis(turned, turns[..., None, None, None], axis=2)[:, :, 0])


def agreed_board_poses(
    camera_from_rig: Floats, camera_from_board: Floats, seen: NDArray[np.bool_], points: Floats
) -> Floats:
    """Take each view's `rig_from_board` from the camera that differs least from the others."""
    proposals = np.linalg.inv(camera_from_rig)[:, None] @ camera_from_board
    outlines = proposals @ board_outline(points)
    dissent = sum(_distance(outlines, outline) * sees for outline, sees in zip(outlines, seen, strict=True))
    return proposals[np.where(seen, dissent, np.inf).argmin(axis=0), np.arange(seen.shape[1])]


def board_outline(points: Floats) -> Floats:
    """Give a centred board's four corners, as homogeneous columns."""
    return np.append(np.abs(points).max(axis=0), 1.0)[:, None] * [[-1, 1, 1, -1], [-1, -1, 1, 1], [0] * 4, [1] * 4]


def _agreed_pose(known_from_board: Floats, new_from_turned: Floats, outline: Floats) -> Floats | None:
    """Let views propose `new_from_known`, one for each turn of the board, and let all views vote. None on a tie."""
    in_known, in_new = known_from_board @ outline, new_from_turned @ outline
    proposing = _spread(np.arange(len(in_known)), _PROPOSING_VIEWS)
    proposals = new_from_turned[proposing] @ np.linalg.inv(known_from_board[proposing])[:, None]
    ranges = np.linalg.norm(known_from_board[:, :3, 3], axis=1)
    # (proposing view, its turn, voting view, its turn), as shares of the board's range
    misses = _distance((proposals[:, :, None] @ in_known)[:, :, :, None], in_new) / ranges[:, None]
    scores = np.log(misses.min(axis=3) + 0.003).mean(axis=2)
    view, turn = np.unravel_index(scores.argmin(), scores.shape)
    miss, turns = misses[view, turn].min(axis=1), misses[view, turn].argmin(axis=1)

    agreeing = miss <= max(3 * np.median(miss), 0.003)
    rivals = np.delete(misses[view], turn, axis=0).min(axis=2)
    if (rivals[:, agreeing].max(axis=1) < 0.02).any():
        return None
    weights = np.repeat(1 / (miss**2 + np.median(miss) ** 2 + 1e-12) ** 2, outline.shape[1])
    source, target = (corners[:, :3].mT.reshape(-1, 3) for corners in (in_known, in_new[np.arange(len(miss)), turns]))
    return align_points(source, target, weights)


def _distance(outlines: Floats, others: Floats) -> Floats:
    gaps = outlines - others
    return np.sqrt(np.einsum("...ij,...ij->...", gaps, gaps) / gaps.shape[-1])


def _spread(views: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    return views[np.linspace(0, len(views) - 1, min(most, len(views))).round().astype(np.intp)]
