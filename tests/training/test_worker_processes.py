import os

import psutil
import pytest

from darknet_py.training import job
from tests.training.pets import weights_in


@pytest.mark.skipif(os.name != "posix", reason="Windows loads on threads")
@pytest.mark.usefixtures("no_chart")
def test_a_run_with_worker_processes_saves_the_same_weights(pets, monkeypatch):
    pets.train()
    expected, earlier, children = weights_in(pets.backup), set(psutil.Process().children()), set()
    monkeypatch.setattr(job, "loader_processes", lambda *_: 2)
    folder = pets.folder / "again"
    pets.train(backup=folder, callbacks=[lambda _: children.update(psutil.Process().children())])
    assert len(children - earlier) == 2
    assert expected and weights_in(folder) == expected
