"""Which of a site's assets a view shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from detection.site.comparing import Alignment, BaselineView, line_up
from stereo.depth import DepthMap
from stereo.mapping import Keyframe, Signature
from stereo.mapping.index import ViewIndex

_MOST_ASSETS = 8  # that are lined up with one view
_ALWAYS_TRIED = 3
_LEAST_PATCHES = 50  # Fewer could all lie on one standard part, which many assets have.
# A look-alike that was recorded in other light, or from elsewhere, still has this share of the best one's support.
_RIVAL_SUPPORT = 0.25
# A view that shares less with an asset, or under half of what it shares with another, only passes its edge.
_LEAST_SHARED, _NEIGHBOUR = 0.35, 0.5


@dataclass(frozen=True, eq=False)
class Recognition:
    """Which asset a view shows.

    Attributes:
        candidates: The assets that it may show: one, none, or several look-alikes.
        alignment: With the one asset, for `compare`.
        refusal: Why there isn't one, as a sentence.
    """

    candidates: tuple[str, ...]
    alignment: Alignment | None = None
    refusal: str | None = None

    @property
    def asset(self) -> str | None:
        return self.candidates[0] if self.alignment else None


class Recogniser:
    """Shortlists assets by their signatures, then lines the view up with each of the few that are left.

    Args:
        signatures: By asset, the `signature` of each of its baseline views.
        baseline_of: Gives an asset's baseline views, in the same order. The sequence may load them on demand.
    """

    def __init__(
        self, signatures: Mapping[str, Sequence[Signature]], baseline_of: Callable[[str], Sequence[BaselineView]]
    ) -> None:
        self._views = [(asset, index) for asset, own in signatures.items() for index in range(len(own))]
        self._index = ViewIndex(
            [each for own in signatures.values() for each in own], [asset for asset, _ in self._views]
        )
        self._baseline_of = baseline_of

    def __call__(self, view: DepthMap | Keyframe) -> Recognition:
        view = Keyframe.of(view)
        orders: dict[str, list[int]] = {}
        supports: dict[str, int] = {}
        for number, support in self._index.like(Signature.of(view)):
            asset, index = self._views[number]
            orders.setdefault(asset, []).append(index)
            supports.setdefault(asset, support)
        least = _RIVAL_SUPPORT * max(supports.values(), default=0)
        likely = [asset for rank, asset in enumerate(supports) if rank < _ALWAYS_TRIED or supports[asset] > least]

        fits: dict[str, tuple[Alignment, float]] = {}
        repeating = []
        for asset in likely[:_MOST_ASSETS]:
            baseline = self._baseline_of(asset)
            found = line_up(view, baseline, order=orders[asset])
            if not isinstance(found, Alignment):
                repeating += [asset] * found.ambiguous
            elif found.registration.patches >= _LEAST_PATCHES:
                fits[asset] = found, _shared(view, baseline, found)
        least = max([_LEAST_SHARED, *(_NEIGHBOUR * shared for _, shared in fits.values())])
        fits = {asset: fit for asset, fit in fits.items() if fit[1] >= least}
        candidates = [*fits, *repeating]
        if not candidates:
            return Recognition((), refusal="The view shows no asset that has a baseline.")
        if len(candidates) == 1 and fits:
            return Recognition((candidates[0],), fits[candidates[0]][0])
        if len(candidates) == _MOST_ASSETS:
            candidates += likely[_MOST_ASSETS:]
        names = " or ".join(map(repr, sorted(candidates)))
        cause = "they look alike" if len(candidates) > 1 else "its parts repeat"
        return Recognition(
            tuple(sorted(candidates)), refusal=f"The view may show {names}, but {cause}. Give a tag or a name."
        )


def _shared(view: Keyframe, baseline: Sequence[BaselineView], alignment: Alignment) -> float:
    """Give the greatest share of the view that lies in one baseline view, or of one baseline view that lies in it."""
    most = alignment.registration.overlap
    for each in baseline if most < 2 * _LEAST_SHARED else ():
        pose = each.asset_from_rig.pose.inverse() @ alignment.asset_from_rig.pose
        most = max(most, view.overlap(each.keyframe, pose), each.keyframe.overlap(view, pose.inverse()))
    return most
