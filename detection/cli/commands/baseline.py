"""`stereo-detect baseline`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import EXIT_NOT_INSPECTED, JsonFlag, RigOption, show
from stereo.cli.sources import SourceOptions, takes_source


@takes_source
def baseline(
    source: SourceOptions,
    rig: RigOption,
    site: Annotated[Path, typer.Option(help="The site's folder. It is begun if it is new.")],
    asset: Annotated[str | None, typer.Option(help="The asset's name. By default, FOLDER's.")] = None,
    rules: Annotated[Path | None, typer.Option(help="A TOML file, for its tags and limits of quality.")] = None,
    poses: Annotated[Path | None, typer.Option(help="A moving rig's poses. By default, FOLDER/poses.json.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let this visit stand in place of the asset's baseline so far.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Record an asset in good order, for `inspect --site` to compare with.

    Run it again on another visit to add views, and to learn what changes by design. Exits with 3 if a frame set was
    left out.
    """
    if asset is None and source.folder is None:
        raise typer.BadParameter("Name the asset with --asset.")

    from detection.inspection import Rules, load_poses
    from detection.site import Site
    from detection.site.store import refuse_within
    from stereo import DepthEstimator, Rig

    refuse_within(site, source.folder)
    estimator, limits = DepthEstimator(Rig.load(rig)), Rules.load(rules) if rules else None
    with source.open() as frames:
        posed = frames.with_poses(load_poses(poses)) if poses else frames
        name = frames.origin.name if asset is None else asset
        recorded = Site(site, create=True).add_baseline(estimator, posed, name or "", rules=limits, replace=replace)
    show(asdict(recorded), str(recorded), as_json=as_json)
    if recorded.left_out:
        raise typer.Exit(EXIT_NOT_INSPECTED)
