"""Which asset a view shows, and how it differs from that asset's baseline."""

from collections.abc import Sequence
from functools import lru_cache

from detection.inspection.memory import Claim, Compared, Unknown
from detection.inspection.tags import RegisteredPose
from detection.site.baselines import Baseline, Mask, Plan, rough
from detection.site.comparing import Alignment, BaselineView, compare, line_up
from detection.site.recognising import Recogniser, Recognition
from detection.site.records import Decision
from detection.site.store import Store
from stereo.mapping import Keyframe, Signature

_BASELINES_IN_MEMORY = 12


class Lookout:
    """Compares views with a site's baselines, as they stood at one revision. It loads only what a view calls for."""

    def __init__(self, store: Store, revision: int) -> None:
        self._store, self.revision = store, revision
        self._baseline = lru_cache(_BASELINES_IN_MEMORY)(self._load)
        self._recogniser: Recogniser | None = None

    def __call__(self, view: Keyframe, claim: Claim, unseen: Mask | None) -> Compared | Unknown:
        baseline = self._baseline(claim.asset)
        if baseline is not None:
            return self._as_named(view, baseline, claim, unseen)
        if claim.is_stated:
            return Unknown("no baseline", f"{claim.asset!r} has no baseline. Record one, or check the name.")
        found = self._recognise(view)
        if found.asset is None or found.alignment is None or (baseline := self._baseline(found.asset)) is None:
            return Unknown("not recognised", found.refusal or "The view shows no asset that has a baseline.")
        return _compared(view, baseline, found.alignment, unseen)

    def _as_named(self, view: Keyframe, baseline: Baseline, claim: Claim, unseen: Mask | None) -> Compared | Unknown:
        found = line_up(view, baseline.views)
        # Second, since poses that `stereo scan` wrote begin anew at each visit.
        if not isinstance(found, Alignment) and claim.asset_from_rig and claim.anchor == baseline.plan.anchor:
            found = line_up(view, baseline.views, rough(claim.asset_from_rig))
        if isinstance(found, Alignment):
            return _compared(view, baseline, found, unseen)
        other = self._recognise(view).asset
        why = f"It shows {other!r}." if other not in (None, claim.asset) else found.refusal
        return Unknown("not recognised", f"The view doesn't line up with the baseline of {claim.asset!r}. {why}")

    def _load(self, asset: str) -> Baseline | None:
        with self._store.reading() as records:
            plan = Plan.of(records.decisions(asset))
        return Baseline.load(self._store, plan) if plan else None

    def _views_of(self, asset: str) -> Sequence[BaselineView]:
        baseline = self._baseline(asset)
        return baseline.views if baseline else ()

    def _recognise(self, view: Keyframe) -> Recognition:
        if self._recogniser is None:
            with self._store.reading() as records:
                decisions, stored = records.decisions(), records.signatures()
            by_asset: dict[str, list[Decision]] = {}
            for decision in decisions:
                by_asset.setdefault(decision.asset, []).append(decision)
            plans = filter(None, map(Plan.of, by_asset.values()))
            signatures = {plan.asset: [Signature.from_bytes(stored[name]) for name in plan.recorded] for plan in plans}
            self._recogniser = Recogniser(signatures, self._views_of)
        return self._recogniser(view)


def _compared(view: Keyframe, baseline: Baseline, alignment: Alignment, unseen: Mask | None) -> Compared:
    comparison = compare(view, baseline.views, alignment=alignment, unseen=unseen)
    return Compared(
        asset=baseline.plan.asset,
        origin=baseline.plan.origin,
        pose=RegisteredPose.of(alignment.asset_from_rig),
        changes=comparison.changes,
        seen=dict(zip(baseline.plan.recorded, comparison.seen, strict=False)),
        before=lambda: comparison.before,
        stored=BaselineView.of(view, alignment.asset_from_rig).to_bytes,
    )
