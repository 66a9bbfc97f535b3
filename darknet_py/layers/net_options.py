"""The ``[net]`` section."""

from typing import Literal

from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.options import OptionError, Options, option, trained

Policy = Literal["constant", "steps", "step", "exp", "poly", "sigmoid", "sgdr", "random"]
_SEQUENCES = "training on sequences is for recurrent layers"
_CONTRASTIVE = "contrastive training is out of scope"
EXPERIMENT = "it is one of Darknet's experiments"


class NetOptions(Options):
    width: int = option(minimum=1)
    height: int = option(minimum=1)
    channels: int = option(minimum=1, maximum=MOST_CHANNELS)
    letter_box: bool = False
    try_fix_nan: bool = False
    tile: bool = False  # Ours. The network sees windows of an image, at the image's own resolution.
    largest_object: int = option(0, minimum=0)  # Ours. The pixels that tiles must hold whole; 0 for any.

    batch: int = trained(1, minimum=1)
    subdivisions: int = trained(1, minimum=1)
    sequential_subdivisions: int = trained(0, minimum=0)
    max_batches: int = trained(0, minimum=0)
    dynamic_minibatch: bool = trained(False)

    learning_rate: float = trained(0.001, minimum=0)
    momentum: float = trained(0.9, minimum=0, maximum=1)
    nesterov: bool = trained(False)
    decay: float = trained(0.0001, minimum=0)
    adam: bool = trained(False)
    b1: float = trained(0.9, minimum=0, below=1)
    b2: float = trained(0.999, minimum=0, below=1)
    eps: float = trained(1e-6, above=0)
    ema_alpha: float = trained(0.0, minimum=0, maximum=1)

    policy: Policy = trained("constant")
    burn_in: int = trained(0, minimum=0)
    ease_in: int = trained(0, minimum=0)  # Ours. The rate rises over these iterations, however short the run.
    power: float = trained(4.0, minimum=0)
    steps: tuple[int, ...] = trained(())
    scales: tuple[float, ...] = trained((), minimum=0)
    step: int = trained(1, minimum=1)
    scale: float = trained(1.0, minimum=0)
    gamma: float = trained(1.0)
    learning_rate_min: float = trained(1e-5, minimum=0)
    sgdr_cycle: int | None = trained(None, minimum=1)  # None means max_batches.
    sgdr_mult: int = trained(2, minimum=1)

    flip: bool = trained(True)
    hue: float = trained(0.0, minimum=0)
    saturation: float = trained(1.0, above=0)
    exposure: float = trained(1.0, above=0)
    blur: int = trained(0, minimum=0)
    gaussian_noise: int = trained(0, minimum=0)
    mixup: int = trained(0, minimum=0, maximum=4)
    mosaic: bool = trained(False)
    cutmix: bool = trained(False)
    mosaic_bound: bool = trained(False)
    close_mosaic: float = trained(0.0, minimum=0, maximum=1)  # Ours. The last share of a run has no mixing.
    # Ours. Batch norm's rolling statistics are a mean over at most this share of the run; 0 for no limit.
    rolling_share: float = trained(0.0, minimum=0, maximum=1)
    shuffle: bool = trained(False)  # Ours. Each pass shows every image once.
    cpu_half: bool = trained(False)  # Ours. On a CPU, precision auto trains in half.
    tight_best: bool = trained(False)  # Ours. The best weights are also judged by how tight their boxes are.
    kept_classes: tuple[int, ...] = trained((), minimum=0)  # Ours. Those that frozen heads detect.
    save_early: tuple[int, ...] = trained((), minimum=1)  # Ours. Iterations whose weights review also runs.
    resize_step: int = trained(32, minimum=1)
    max_chart_loss: float = trained(20.0, above=0)

    # Darknet's detectors ignore these too, or they change only its speed. loss_scale cancels in float32.
    ignored = frozenset(
        {"angle", "aspect", "min_crop", "max_crop", "min_ratio", "max_ratio", "label_smooth_eps", "inputs"}
        | {"optimized_memory", "workspace_size_limit_mb", "use_cuda_graph", "show_receptive_field"}
        | {"loss_scale", "max_epochs", "seen", "augment_speed", "seq_scales"}
    )
    refused_in_training = (
        ("time_steps", 1, _SEQUENCES),
        ("track", 0, _SEQUENCES),
        ("contrastive", 0, _CONTRASTIVE),
        ("contrastive_jit_flip", 0, _CONTRASTIVE),
        ("contrastive_color", 0, _CONTRASTIVE),
        ("unsupervised", 0, _CONTRASTIVE),
        ("adversarial_lr", 0, EXPERIMENT),
        ("attention", 0, EXPERIMENT),
        ("weights_reject_freq", 0, EXPERIMENT),
        ("equidistant_point", 0, EXPERIMENT),
        ("badlabels_rejection_percentage", 0, EXPERIMENT),
        ("num_sigmas_reject_badlabels", 0, EXPERIMENT),
    )

    @property
    def mini_batch(self) -> int:
        return max(self.batch // self.subdivisions, 1)

    @property
    def images_per_iteration(self) -> int:
        """The cfg's ``batch``, less any remainder that does not divide among the subdivisions."""
        return min(self.mini_batch * self.subdivisions, self.batch)

    def check_training(self) -> None:
        if self.subdivisions > self.batch:
            fix = "Lower subdivisions or raise batch."
            raise OptionError("subdivisions", f"is more than batch={self.batch}. {fix}")
        # Darknet divides its steps by the ratio of the two, even without track=1.
        if self.sequential_subdivisions and self.subdivisions // self.sequential_subdivisions > 1:
            raise OptionError("sequential_subdivisions", f"is not supported: {_SEQUENCES}. Remove the line.")
        if self.policy == "random":
            raise OptionError("policy", "is not supported: a run could not be repeated. Use steps or sgdr.")
        if self.policy == "steps" and not 0 < len(self.steps) <= len(self.scales):
            found = f"{len(self.steps)} steps and {len(self.scales)} scales"
            raise OptionError("policy", f"needs steps=, and a value in scales= for each; there are {found}.")
        if self.nesterov and self.adam:
            raise OptionError("nesterov", "does not combine with adam=1. Remove one of them.")
