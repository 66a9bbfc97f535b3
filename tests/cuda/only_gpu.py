"""A pytest plugin that keeps only the tests that run on a real GPU: pytest -p tests.cuda.only_gpu"""

import re


def on_gpu(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(isinstance(value, str) and re.fullmatch(r"cuda(:\d+)?", value) for value in parameters)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not on_gpu(item)])
    items[:] = filter(on_gpu, items)
