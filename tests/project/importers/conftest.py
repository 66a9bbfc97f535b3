import pytest

from darknet_py.errors import DarknetError
from tests.project.importers.exports import save
from tests.project.importers.seen import write_dataset


@pytest.fixture
def imported(tmp_path):
    """Saves the files in ``source``, and imports that, or the file ``given`` in it, into ``out``."""

    def run(files, given="", **options):
        return write_dataset(save(tmp_path / "source", files) / given, tmp_path / "out", **options)

    return run


@pytest.fixture
def refused(imported, tmp_path):
    """The message, once it is seen that nothing was written."""

    def run(files, given=""):
        with pytest.raises(DarknetError) as caught:
            imported(files, given)
        assert [path.name for path in tmp_path.iterdir()] == ["source"]
        return str(caught.value)

    return run
