from ctypes import CFUNCTYPE, POINTER, c_char, c_int, c_uint, memmove


class NvidiaLibrary:
    """The functions of libcuda that find GPUs, behind the C prototypes of cuda.h."""

    def __init__(self, gpus, version=13000, init_error=0):
        def answer(function, *types):
            def write(place, *arguments):
                place[0] = function(*arguments)
                return 0

            return CFUNCTYPE(c_int, POINTER(c_int), *types)(write)

        def name(place, size, device):
            text = gpus[device][0].encode()[: size - 1] + b"\0"
            memmove(place, text, len(text))
            return 0

        self.cuInit = CFUNCTYPE(c_int, c_uint)(lambda flags: init_error)
        self.cuDriverGetVersion = answer(lambda: version)
        self.cuDeviceGetCount = answer(lambda: len(gpus))
        self.cuDeviceGet = answer(lambda index: index, c_int)
        self.cuDeviceGetName = CFUNCTYPE(c_int, POINTER(c_char), c_int, c_int)(name)
        self.cuDeviceGetAttribute = answer(lambda code, device: gpus[device][1][code - 75], c_int, c_int)
