import numpy as np


def relative_error(found, expected):
    """Relative L2 error. Where nothing is expected, anything at all is infinitely wrong."""
    assert found.shape == expected.shape
    error, size = (np.linalg.norm(np.ravel(values).astype(float)) for values in (found - expected, expected))
    return error / size if size else 0.0 if error == 0 else np.inf


def stored_arrays(architecture, path):
    """The flat arrays of a .weights file, by layer and name."""
    values, arrays = np.fromfile(path, "<f4", offset=20).astype(float), {}
    for node in architecture.nodes:
        for parameter in node.parameters:
            arrays[node.index, parameter.name], values = np.split(values, [parameter.shape.size])
    assert not len(values)
    return arrays
