"""What a training run tells its callbacks. They can tell the events apart by ``kind``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from darknet_py.system.progress import Progress

if TYPE_CHECKING:
    from darknet_py.evaluation.metrics import Evaluation
    from darknet_py.runtime.solver import HeadReport


@dataclass(frozen=True)
class Started:
    """The run is about to take its first step."""

    kind: ClassVar[str] = "started"
    iteration: int  # Those that the starting weights have behind them.
    max_batches: int
    batch: int
    images: int  # In the training list.
    device: str
    backup: Path
    seconds: float | None = None  # The time that sets the run's length, in the place of ``max_batches``.


@dataclass(frozen=True)
class Stepped:
    """An iteration has ended."""

    kind: ClassVar[str] = "stepped"
    iteration: int
    loss: float
    average_loss: float
    rate: float
    batch: int
    size: tuple[int, int]
    load_seconds: float  # Spent waiting for the batch.
    step_seconds: float
    images_per_second: float
    seconds_left: float
    next_map: int | None  # The iteration after which the mAP is next worked out.
    max_batches: int  # The iteration that the run ends with. Under a time limit, this is an estimate.
    heads: "Sequence[Sequence[HeadReport]]"  # For each subdivision, each head's sums.


@dataclass(frozen=True)
class Scored:
    """The validation list has been scored."""

    kind: ClassVar[str] = "scored"
    iteration: int
    evaluation: "Evaluation"
    best_map: float


@dataclass(frozen=True)
class Saved:
    """A weights file has been written."""

    kind: ClassVar[str] = "saved"
    iteration: int
    path: Path


Event = Progress | Started | Stepped | Scored | Saved
Callback = Callable[[Event], object]
