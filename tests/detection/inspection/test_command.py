import errno
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import stereo
from detection import Detector
from detection.cli import app
from detection.inspection import Inspection
from stereo.formats.images import to_grey, to_rgb8


@pytest.fixture
def looked_at():
    return []


@pytest.fixture
def run(tmp_path, monkeypatch, estimator, oracle, looked_at):
    monkeypatch.chdir(tmp_path)
    estimator.rig.save("rig.json")
    Path("model.onnx").write_text("weights")
    monkeypatch.setattr(Detector, "load", lambda path: lambda image: looked_at.append(1) or oracle(to_rgb8(image)))
    fixed = ["--rig", "rig.json", "--model", "model.onnx", "-o", "out"]
    return lambda *arguments: CliRunner().invoke(app, ["inspect", *fixed, *arguments], catch_exceptions=False)


def save(folder, *sets):
    for number, frames in enumerate(sets, 1):
        for name, image in frames.items():
            stereo.write_image(Path(folder, f"{name}{number:02d}.bmp"), image, overwrite=True)


def found():
    return Inspection.load("out/findings.json")


def test_defects_exit_with_0(run, faulty):
    save("cabinet 12", faulty.frames)
    result = run("cabinet 12", "--json")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["assets"] == {"cabinet 12": "defective"}
    assert len(found().findings) == 3
    assert "Scale never checked" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(("fault", "words"), [("cut", "right02.bmp is damaged"), ("lost", "'right' gave no image")])
def test_a_frame_that_was_not_inspected_exits_with_3(run, sound, fault, words):
    save("photos", sound.frames, sound.frames)
    Path("photos/right02.bmp").unlink() if fault == "lost" else Path("photos/right02.bmp").write_bytes(b"BM")
    result = run("photos", "--asset", "feeder 7")
    assert result.exit_code == 3
    assert "feeder 7: not inspected." in result.stdout
    assert words in result.stdout
    assert found().assets[0].frames_inspected == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent"], "absent does not exist"),
        (["small"], "was calibrated at 560x420"),
        (["photos", "--rig", "rules.toml"], "rules.toml"),
        (["photos", "--rules", "rules.toml"], "Did you mean 'severity'?"),
        (["photos", "-o", "rules.toml", "--overwrite"], "is a file"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(run, sound, arguments, words):
    save("photos", sound.frames)
    save("small", {name: image[::2, ::2] for name, image in sound.frames.items()})
    Path("rules.toml").write_text("[default]\nseverty = 'minor'")
    result = run(*arguments)
    assert result.exit_code == 1
    assert result.stderr.count("Error:") == 1
    assert words in result.stderr
    assert not Path("out").exists()


def test_on_a_full_disk_the_findings_go_to_stdout(run, faulty, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save("photos", faulty.frames)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    result = run("photos")
    assert (result.exit_code, len(json.loads(result.stdout)["findings"])) == (1, 3)
    assert "No space left on device" in result.stderr


def test_live_cameras_are_inspected_and_a_rig_that_is_not_theirs_stops_the_run(run, faulty):
    options = ["--basler", "left=0815-0000", "--basler", "right=0815-0001", "--exposure", "1ms"]
    for name, image in faulty.frames.items():
        stereo.write_image(f"{name}/0.png", to_grey(image))
        played = {"TestImageSelector": "Off", "ImageFileMode": "On", "ImageFilename": Path(name).resolve()}
        options += [word for node, value in played.items() for word in ("--set", f"{name}.{node}={value}")]
    assert "was calibrated at 560x420" in run(*options, "--region", "320x240+0+0").stderr
    assert not Path("out").exists()

    assert run(*options, "--region", "560x420+0+0", "--frames", "12", "--asset", "bay 1").exit_code == 0
    assert [finding.asset for finding in found().findings] == ["bay 1"] * 3
    assert found().assets[0].frames_inspected + found().frames_dropped >= 12


def test_an_archive_survives_bad_recordings_and_resumes(run, faulty, sound, looked_at):
    for name, shot in {"a": faulty, "b": sound, "c": sound}.items():
        save(f"site/{name}", shot.frames)
    Path("site/b/left01.bmp").write_bytes(b"")
    Path("site/empty").mkdir()
    assert run("site").exit_code == 3
    first = found()
    assert [asset.status for asset in first.assets] == ["defective", "not inspected", "nothing found", "not inspected"]

    looked_at.clear()
    save("site/b", sound.frames)
    save("site/empty", sound.frames)
    assert run("site").exit_code == 0
    assert len(looked_at) == 2
    assert [finding.id for finding in found().findings] == [finding.id for finding in first.findings]
    assert Path("out/report.html").read_text("utf-8").count("<canvas") == 1


def test_an_interrupted_archive_goes_on_where_it_stopped(run, sound, oracle, looked_at, monkeypatch):
    def until_the_third(image):
        looked_at.append(1)
        if len(looked_at) == 3:
            raise KeyboardInterrupt
        return oracle(image)

    for name in "abc":
        save(f"site/{name}", sound.frames)
    monkeypatch.setattr(Detector, "load", lambda path: until_the_third)
    assert run("site").exit_code != 0
    assert run("site").exit_code == 0
    assert (len(looked_at), len(found().assets)) == (4, 3)


def test_other_settings_or_fewer_recordings_never_replace_a_report_unasked(run, sound):
    for name in "abc":
        save(f"site/{name}", sound.frames)
    assert run("site").exit_code == 0
    shutil.rmtree("site/c")
    assert "already exists" in run("site").stderr
    assert run("site", "--overwrite").exit_code == 0
    Path("model.onnx").write_text("other weights")
    assert "already exists" in run("site").stderr


def test_one_camera_needs_no_rig_and_takes_photos_of_any_size_and_videos(run, wall, told, boxes, monkeypatch):
    models = {"a.onnx": told(boxes(("crack", [20, 20, 60, 60]))), "b.onnx": told(boxes(("dent", [90, 90, 120, 120])))}
    for name in models:
        Path(name).write_text(name)
    monkeypatch.setattr(Detector, "load", lambda path: models[Path(path).name])
    photo = wall().seen_from()["left"]
    stereo.write_image("pole/DJI_1.jpg", photo)
    stereo.write_image("pole/DJI_2.png", photo[:300, :200].copy())
    stereo.write_image("pole/DJI_3.png", photo // 20)
    video = cv2.VideoWriter("flight.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (480, 360))
    for _ in range(3):
        video.write(to_rgb8(photo))
    video.release()

    def inspect(source):
        arguments = ["inspect", source, "--model", "a.onnx", "--model", "b.onnx", "-o", "out", "--overwrite"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    result = inspect("pole")
    assert (result.exit_code, found().measured, found().assets[0].frames_inspected) == (3, False, 2)
    assert [(one.label, one.distance_m) for one in found().findings] == [("crack", None), ("dent", None)] * 2
    assert "pole, crack, at pixel (40, 40) of frame" in result.stdout
    assert (inspect("flight.avi").exit_code, [one.frames_seen for one in found().findings]) == (0, [3, 3])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--rig rig.json", "give --site, --model, --shape or several"),
        ("--shape 5mm", "--shape needs --rig"),
        ("--rig rig.json --shape 5", "Give a number and a unit"),
        ("--model m --webhook-token t", "--webhook-token needs --webhook"),
        ("--model m --spool s", "--spool needs --mqtt or --webhook"),
    ],
)
def test_options_that_make_no_sense_together_are_refused(arguments, words):
    result = CliRunner().invoke(app, ["inspect", "photos", "-o", "out", *arguments.split()])
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_shape_needs_no_model(wall, wall_estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wall_estimator.rig.save("rig.json")
    flat = wall().seen_from()
    x, y = np.meshgrid(np.arange(480, dtype=np.float32), np.arange(360, dtype=np.float32))
    less_parallax_px = 2.5 * ((45 - np.hypot(x - 200, y - 180)) / 15).clip(0, 1)
    save("site/flat", flat)
    save("site/dented", flat | {"right": cv2.remap(flat["right"], x - less_parallax_px, y, cv2.INTER_CUBIC)})
    result = CliRunner().invoke(app, ["inspect", "site", "--rig", "rig.json", "--shape", "40mm", "-o", "out"])
    assert result.exit_code == 0, result.output
    assert "flat: nothing found. Looked only for hollow, bulge" in result.stdout
    [hollow] = found().findings
    assert (hollow.asset, hollow.label) == ("dented", "hollow")
    assert hollow.relief_m == pytest.approx(1 - 40 / 37.5, rel=0.1)


def test_a_few_frames_keep_the_recordings_name_and_poses(run, faulty):
    save("cabinet 12", faulty.frames, faulty.frames)
    key, shifted = next(iter(stereo.Recording("cabinet 12"))).key, np.eye(4)
    shifted[0, 3] = 5
    Path("cabinet 12/poses.json").write_text(json.dumps({"version": 1, "asset_from_rig": {key: shifted.tolist()}}))
    assert run("cabinet 12", "--frames", "1").exit_code == 0
    finding = found().findings[0]
    assert (finding.asset, finding.recording, finding.frames_seen) == ("cabinet 12", "cabinet 12", 1)
    assert finding.position_in_asset_m - finding.position_in_rig_m == pytest.approx([5, 0, 0])


def test_an_absent_cluster_is_named_at_once(run, sound):
    save("photos", sound.frames)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = run("photos", "--ray", f"127.0.0.1:{unused.getsockname()[1]}")
    assert result.exit_code == 1
    assert "No Ray cluster answers" in result.stderr


def test_ray_with_a_worker_killed_gives_the_findings_of_a_local_run(benchmarks):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode:
        pytest.skip("Ray is started only in a network namespace of its own, and this system allows none")
    result = json.loads(subprocess.check_output([sys.executable, benchmarks / "ray_cluster.py", "--recordings", "2"]))
    assert result["findings"] > 0
    assert (result["killed"], result["same"]) == (True, True)
