from pathlib import Path

import pytest

from darknet_py.errors import FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.names import read_names


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text="", encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))
    return Path(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_windows_files_with_spaces_and_accents(encoding, caplog):
    names = write("My Drive/café.names", "café \r\n\r\ntraffic light\r\n\r\n", encoding)
    data = read_data(
        write("a.data", "# pets\r\nClasses\t= 2 # two\r\nnames = My Drive\\café.names", encoding)
    )
    assert data.integer("classes", 1) == 2
    assert data.path_of("names") == names
    assert read_names(names) == ["café", "traffic light"]
    assert not caplog.records


@pytest.mark.parametrize("value", ["C#/a.txt", '"C#/a.txt"', "c#/A.TXT"])
def test_a_path_may_be_quoted_in_another_case_or_hold_a_hash(value):
    expected = write("C#/a.txt")
    assert read_data(write("a.data", f"train = {value}")).path_of("train").samefile(expected)


def test_a_file_in_both_the_current_folder_and_the_files_own():
    path = write("pets/pets.data", "train = train.txt # all of them\nbackup = out")
    data, darknets = read_data(path), read_data(path, as_darknet=True)
    write("pets/train.txt", "a.jpg")
    write("train.txt", "a.jpg")
    assert (data.path_of("train"), data.folder_of("backup", "")) == (Path("pets/train.txt"), Path("pets/out"))
    write("train.txt", "b.jpg")
    assert (darknets.path_of("train"), darknets.folder_of("backup", "")) == (Path("train.txt"), Path("out"))
    with pytest.raises(FileError, match=r"pets.train\.txt: this and train\.txt in the current folder differ"):
        data.path_of("train")


def test_paths_written_for_the_folder_above_work_from_anywhere(monkeypatch, caplog):
    expected = write("darknet/data/train.txt").resolve()
    path = write("darknet/data/obj.data", "train = data/train.txt").resolve()
    for folder in ".", "darknet", "data":
        monkeypatch.chdir(folder)
        assert read_data(path).path_of("train").samefile(expected)
    assert not caplog.records


def test_only_the_keys_asked_for_are_checked():
    data = read_data(write("a.data", "classes = many\ntrain = /home/someone/train.txt\nsavelast = 0"))
    assert data.has("train") and not data.has("valid")
    assert data.integer("saveweights", 1000) == 1000
    with pytest.raises(FileError, match=r"a\.data:2: train = /home/someone/train\.txt is not a file"):
        data.path_of("train")
    with pytest.raises(FileError, match="needs a line valid ="):
        data.path_of("valid")
    for key in "classes", "savelast":
        with pytest.raises(FileError, match="whole number above 0"):
            data.integer(key, 1)


def test_misspelt_and_repeated_keys_warn(caplog):
    data = read_data(write("a.data", "classes = 1\nclasses = 2\nvalld = a.txt"))
    assert data.integer("classes", 0) == 1
    assert "a.data:2: classes is set twice" in caplog.messages[0]
    assert "Did you mean valid?" in caplog.messages[1]


def test_the_wrong_file_is_refused():
    with pytest.raises(FileError, match="Is this the right file"):
        read_data(write("a.cfg", "[net]\nwidth=32"))
    with pytest.raises(FileError, match="empty"):
        read_names(write("a.names", "\n"))
