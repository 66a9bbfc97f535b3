"""The largest inputs that are accepted. Each is checked before anything is allocated."""

LARGEST_TEXT_FILE = 16 * 2**20  # In bytes: a cfg, .data, names or label file.
LARGEST_LIST_FILE = 256 * 2**20
LARGEST_YAML_FILE = 2**20
LARGEST_JSON_FILE = 2**30
LARGEST_IMAGE_FILE = 2**30
MOST_PIXELS = 170_000_000  # In an image. Just under the point at which Pillow refuses a file.

MOST_ZIP_MEMBERS = 2_000_000
LARGEST_ZIP_RATIO = 100  # Of what a zip unpacks to, against its own size, once that is past the next.
UNPACKED_AT_ANY_RATIO = 64 * 2**20
DEEPEST_FOLDER = 64  # In a zip.

LONGEST_SIDE = 16_384  # Of a network's input.
MOST_LAYERS = 10_000
MOST_CHANNELS = 2**20  # The value of channels, filters, output or classes.
MOST_PARAMETERS = 2**31 - 1
MOST_VALUES = 2**31 - 1  # In one layer's output, for a whole mini-batch.
LARGEST_WINDOW = 4096  # The size, stride, dilation or padding of a convolution or a pool.
MOST_BOXES = 100_000  # A head's max=.
MOST_ANCHORS = 1024

LARGEST_ONNX_FILE = 2**30  # A model to import, and again for the weights that it keeps in other files.
MOST_ONNX_NODES = 20_000
MOST_ONNX_VALUES = 2**28  # In one of its tensors, for the batch that it was exported with.
MOST_ONNX_BFLOPS = 5_000  # For one image, which the check of the conversion must run twice.

LARGEST_REQUEST_FILE = 32 * 2**20  # The body of a request to the server.
MOST_SERVED_PIXELS = 50_000_000
