"""Tells from the environment whether a launcher started this process as one of several."""

import os
from typing import NamedTuple

from darknet_py.errors import DarknetError
from darknet_py.training.distributed.communicator import COMM_SELF, Communicator

OWN_SIZE = "DARKNET_PY_RANKS"  # Set by --gpus, so that an unknown launcher cannot make it start itself again.
INSTALL = 'In a checkout, run pip install ".[mpi]", and pip install mpich too if this machine has no MPI.'

# Open MPI's, then those of MPICH and its kin, then Slurm's, since mpiexec may itself run under srun.
# SLURM_NTASKS will not do: a batch script has it too, and is one process.
_SIZES = OWN_SIZE, "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"
_PLACES_ON_MACHINE = "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"


class Launch(NamedTuple):
    """What the environment says of this process's launch."""

    size: int
    first_on_machine: bool  # True where that is not known.
    by_srun: bool


def find_launch() -> Launch | None:
    values = {name: os.environ.get(name, "") for name in (*_SIZES, *_PLACES_ON_MACHINE)}
    found = {name: int(value) for name, value in values.items() if value.isdecimal()}
    if "SLURM_PTY_PORT" in os.environ:  # Under srun --pty, one task has the shell that this was typed into.
        found.pop("SLURM_STEP_NUM_TASKS", None)
    size = next((found[name] for name in _SIZES if name in found), 1)
    place = next((name for name in _PLACES_ON_MACHINE if name in found), "")
    return Launch(size, not found.get(place), place == "SLURM_LOCALID") if size > 1 else None


def join() -> Communicator:
    """Join the ranks that this process trains with. MPI is loaded only under a launcher."""
    if (launch := find_launch()) is None:
        return COMM_SELF
    started = f"This process was started as one of {launch.size} ranks"
    try:
        from darknet_py.training.distributed.mpi import world
    except (ImportError, RuntimeError) as error:  # The second is mpi4py's, if it finds no MPI library.
        cause = str(error).partition("\n")[0]
        raise DarknetError(f"{started}, but MPI cannot be loaded ({cause}). {INSTALL}") from None
    if (comm := world()).size != launch.size:
        fix = (
            "Give srun the --mpi=pmix or --mpi=pmi2 that this MPI needs, or --ntasks=1 for one process."
            if launch.by_srun
            else "Use the mpiexec of that MPI, which python -m mpi4py --mpi-library names."
        )
        raise DarknetError(f"{started}, but the MPI that mpi4py loaded counts {comm.size}. {fix}")
    return comm
