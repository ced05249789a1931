"""Inspect an archive locally, then on Ray with a worker killed: python benchmarks/inspection/ray_cluster.py

Left alone, Ray listens on every interface. So this script runs itself in a Linux network namespace that has only
loopback, and in a process namespace that ends all of Ray's processes with it. It needs `unshare` and `ip`.
"""

import argparse
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def compare(folder, recordings):
    import ray
    from cabinets import known_cabinets

    import stereo
    from detection.inspection import InspectorRecipe, inspect_archive
    from detection.site import Site
    from stereo.capture import record
    from stereo.simulation import stereo_rig

    rig = stereo_rig(image_size=(480, 360))
    rig.save(folder / "rig.json")
    sets, oracle = known_cabinets(stereo.DepthEstimator(rig), range(recordings), distances_m=(0.5, 0.8), defects=2)
    archive = [folder / f"cabinet {number}" for number in range(recordings)]
    for frames, path in zip(sets, archive, strict=True):
        record([frames], path)
    driver, killed = os.getpid(), folder / "killed"

    def detector(image):
        if os.getpid() != driver and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return oracle(image)

    recipe = InspectorRecipe(folder / "rig.json", lambda: detector)
    inspect_archive(recipe, archive, folder / "local")
    ray.cloudpickle.register_pickle_by_value(sys.modules["cabinets"])
    head = ["--head", "--port=6379", "--num-cpus=1", "--object-store-memory=100000000", f"--temp-dir={folder / 'ray'}"]
    quiet = ["--include-dashboard=false", "--disable-usage-stats", "--include-log-monitor=false"]
    subprocess.run([sys.executable, "-m", "ray.scripts.scripts", "start", *head, *quiet], check=True, stdout=sys.stderr)
    inspect_archive(recipe, archive, folder / "cluster", ray_address="127.0.0.1:6379")

    for name, address in [("local round", None), ("cluster round", "127.0.0.1:6379")]:
        site = Site(folder / f"site of the {name}", create=True)
        for frames, path in zip(sets, archive, strict=True):
            site.add_baseline(stereo.DepthEstimator(rig), [frames], path.name)
        inspect_archive(
            replace(recipe, site=site), archive, folder / name, ray_address=address, visited=datetime(2026, 1, 1)
        )
        assert site.defects()

    names = "local", "cluster", "local round", "cluster round"
    # To a picometre: another process may round the last bit of a pose the other way.
    read = partial(json.loads, parse_float=lambda text: round(float(text), 12))
    local, cluster, *rounds = (read((folder / name / "findings.json").read_bytes()) for name in names)
    same = all(one[key] == other[key] for one, other in [(local, cluster), rounds] for key in ("assets", "findings"))
    return {"recordings": recordings, "findings": len(local["findings"]), "killed": killed.exists(), "same": same}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=8)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        again = [*ISOLATED, sys.executable, __file__, *sys.argv[1:], "--inside"]
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        settings |= {"RAY_agent_register_timeout_ms": "120000", "RAY_enable_worker_prestart": "0"}
        sys.exit(subprocess.run(again, env=os.environ | settings).returncode)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This network has more than loopback, so Ray was not started.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        print(json.dumps(compare(Path(folder), args.recordings)))


if __name__ == "__main__":
    main()
