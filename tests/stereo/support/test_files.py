import pytest

from stereo import InputError
from stereo.support.files import atomic_file, atomic_folder, write_file


def test_a_file_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "новый" / "rig.json"
    write_file(path, "first")
    with pytest.raises(InputError, match=r"rig\.json already exists.*--overwrite"):
        write_file(path, "second")
    assert path.read_text() == "first"
    write_file(path, "second", overwrite=True)
    assert path.read_text() == "second"


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "rig.json"
    path.write_text("old")
    with pytest.raises(RuntimeError), atomic_file(path, overwrite=True) as draft:
        draft.write_text("half")
        raise RuntimeError
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("rig.json", "old")]


def test_a_failed_folder_leaves_nothing(tmp_path):
    with pytest.raises(RuntimeError), atomic_folder(tmp_path / "out") as draft:
        (draft / "half.txt").write_text("half")
        raise RuntimeError
    assert list(tmp_path.iterdir()) == []


def test_overwriting_a_folder_keeps_the_users_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "report.html").write_text("old")
    with atomic_folder(tmp_path, overwrite=True) as draft:
        (draft / "report.html").write_text("new")
    assert {entry.name: entry.read_text() for entry in tmp_path.iterdir()} == {
        "notes.txt": "mine",
        "report.html": "new",
    }
