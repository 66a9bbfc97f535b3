"""The largest networks that are accepted. Each is checked before anything is allocated."""

MOST_LAYERS = 10_000
MOST_PARAMETERS = 2**31 - 1
MOST_VALUES = 2**31 - 1  # In one layer's output, for a whole mini-batch.
LARGEST_WINDOW = 4096  # The size, stride, dilation or padding of a convolution or a pool.
MOST_BOXES = 100_000  # A head's max=.
MOST_ANCHORS = 1024
