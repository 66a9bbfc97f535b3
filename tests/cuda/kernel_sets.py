from darknet_py.cuda import kernels
from darknet_py.cuda.kernel import KERNELS

HALF_KERNELS = {
    name for name, kernel in KERNELS.items() if kernel.function.__module__.startswith(kernels.half.__name__)
}
FLOAT32_KERNELS = set(KERNELS) - HALF_KERNELS
