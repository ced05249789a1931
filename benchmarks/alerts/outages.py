"""Deliver alerts while the broker and the inspector are killed: python benchmarks/alerts/outages.py

The inspector works through an archive in its own process. Its detector marks 25 spots in each recording.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from mosquitto import ControlRoom, Mosquitto, wait_until

SPOTS = [(x, y, x + 16, y + 16) for x in range(70, 270, 40) for y in range(30, 210, 36)]


def make_archive(folder, recordings):
    from stereo.capture import record
    from stereo.simulation import SimulatedSource, plane_scene, stereo_rig

    rig = stereo_rig(image_size=(320, 240))
    rig.save(folder / "rig.json")
    [frames] = SimulatedSource(rig, [plane_scene()])
    for number in range(recordings):
        record([frames], folder / "archive" / f"cabinet {number}")


def inspect(folder, url):
    from detection import Detections
    from detection.inspection import Alerts, InspectorRecipe, inspect_archive

    seen = Detections(SPOTS, [0.9] * len(SPOTS), [0] * len(SPOTS), ["crack"] * len(SPOTS))
    recipe = InspectorRecipe(folder / "rig.json", lambda: lambda image: seen)
    with Alerts(url, station="bench", spool=folder / "spool.sqlite") as alerts:
        inspect_archive(recipe, sorted((folder / "archive").iterdir()), folder / "out", alerts=alerts)
        alerts.flush(patience_s=60)


def survive(folder, count):
    make_archive(folder, count // len(SPOTS))
    with Mosquitto(folder) as broker, ControlRoom(broker) as room:

        def start_inspector():
            return subprocess.Popen([sys.executable, __file__, "--inspect", folder, broker.url])

        def findings():
            return [alert for alert in room.alerts if alert["kind"] == "finding"]

        def progress():
            return len(list(folder.glob("out/progress/[0-9a-f]*.json")))

        inspector = start_inspector()
        try:
            wait_until(lambda: len(findings()) >= count / 8, 300)
            broker.kill()
            done = progress()
            wait_until(lambda: progress() > done)
            inspector.kill()  # With alerts in its spool.
            inspector.wait()
            inspector = start_inspector()
            broker.start()
            wait_until(lambda: len({alert["id"] for alert in findings()}) >= 0.6 * count, 300)
            broker.kill()
            broker.start()
            inspector.wait(300)
        finally:
            inspector.kill()
        wait_until(lambda: room.states[-1] == "stopped")
        received = findings()

    expected = {finding["id"] for finding in json.loads((folder / "out" / "findings.json").read_bytes())["findings"]}
    ids_of_spot = defaultdict(set)
    for alert in received:
        ids_of_spot[alert["asset"], tuple(alert["detail"]["xyxy"])].add(alert["id"])
    ids = {alert["id"] for alert in received}
    return {
        "alerts": len(expected),
        "lost": len(expected - ids),
        "repeats": len(received) - len(ids),
        "repeats_with_another_id": sum(len(own) - 1 for own in ids_of_spot.values()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alerts", type=int, default=1000)
    parser.add_argument("--inspect", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inspect:
        inspect(Path(args.inspect[0]), args.inspect[1])
        return
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(survive(Path(folder), args.alerts)))


if __name__ == "__main__":
    main()
