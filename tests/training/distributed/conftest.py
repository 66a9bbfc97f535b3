import pytest

from darknet_py.training.chart import Chart
from tests.training.distributed.jobs import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Chart, "draw", lambda self, records: None)
        project = Project(tmp_path_factory.mktemp("ranks") / "my pets")
        project.learn()
        yield project
