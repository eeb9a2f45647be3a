"""Joins the processes that train one run together. This module does not import JAX until asked to."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from launch.command import report_failure
from ordinal_jax.errors import EXPECTED_FAILURES, InputError, TrainingError
from ordinal_jax.options import Options, option

_HEARTBEAT_SECONDS = 30
_WAIT_FOR_THE_REPORT_SECONDS = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class HostOptions(Options):
    num_hosts: int | None = option(
        None, "The processes that share this run; under srun, its tasks. 1 trains alone.", minimum=1
    )
    host_id: int | None = option(None, "This process's number, from 0. Host 0 writes the run.", minimum=0)
    coordinator: str | None = option(None, "ADDRESS:PORT, where host 0 listens for the others.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.coordinator is None and self.host_id is None and self.num_hosts in (None, 1):
            return
        if self.coordinator is None or self.host_id is None or self.num_hosts is None:
            raise InputError("Give --num_hosts, --host_id and --coordinator together or, under srun, none.")
        if self.host_id >= self.num_hosts:
            raise InputError(f"--host_id counts from 0, so it must be below --num_hosts={self.num_hosts}.")
        if not self.coordinator.rpartition(":")[2].isdigit():
            raise InputError(f"--coordinator takes ADDRESS:PORT, not {self.coordinator!r}.")

    @property
    def count(self) -> int:
        return self.num_hosts or int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def gpus_of_task(environment: Mapping[str, str]) -> list[int] | None:
    """Which of the GPUs that a Slurm task sees are its own. None is JAX's rule: number `SLURM_LOCALID`.

    With `--gpus-per-task` a task sees only its own, counted from 0. With `--gres` or `--gpus-per-node`,
    all tasks of a node see all of its GPUs.
    """
    listed = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    if not listed:
        return None
    visible = list(range(len(listed.split(","))))
    bound = "SLURM_GPUS_PER_TASK" in environment or "gpu" in environment.get("SLURM_TRES_PER_TASK", "")
    return visible if bound or len(visible) == 1 else None


@contextmanager
def joined(hosts: HostOptions) -> Iterator[None]:
    """Runs the block as one of several hosts, if there are several. Its failure then ends the process."""
    if hosts.count == 1:
        yield
        return
    import jax

    jax.distributed.initialize(
        hosts.coordinator,
        hosts.num_hosts,
        hosts.host_id,
        local_device_ids=None if hosts.coordinator else gpus_of_task(os.environ),
        cluster_detection_method="deactivate" if hosts.coordinator else "slurm",
        coordinator_bind_address=hosts.coordinator,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=_WAIT_FOR_THE_REPORT_SECONDS,
    )
    try:
        yield
    except BaseException as error:
        if "gloo" in str(error).lower() or "nccl" in str(error).lower():
            error = TrainingError(f"Another host has stopped. The same commands resume the run. ({error})")
        status = 1
        if isinstance(error, (*EXPECTED_FAILURES, KeyboardInterrupt)):
            status = report_failure(error)
        else:
            sys.excepthook(type(error), error, error.__traceback__)
        sys.stdout.flush()
        os._exit(status)  # an orderly exit waits for the others, who wait for this host's gradients
