"""The flags that only a sweep has. This module does not import JAX."""

import re
from dataclasses import dataclass

from ordinal_jax.errors import InputError
from ordinal_jax.options import FOLDS, Options, option

MOST_SAMPLES = 24


@dataclass(frozen=True, kw_only=True)
class SweepOptions(Options):
    methods: tuple[str, ...] = option((), "The methods to compare; see `method`.")
    folds: tuple[str, ...] = option(
        (),
        "The folds to test on. Unset: all five, or the data's own split.",
        choices=(*map(str, range(FOLDS)), "all"),
    )
    grid: tuple[str, ...] = option(
        (),
        "FLAG=A,B tries each value of a flag. Repeat it to cross flags. Put a value that is itself a list "
        'in double quotes: FLAG="64,64",128.',
        repeat=True,
    )
    one_at_a_time: bool = option(
        False, "Vary each flag of the grid alone, with the others at their first value. Seeds are crossed."
    )
    shard: str = option(
        "1/1", "I/N does every Nth run, so that N jobs can share the workdir. Count I from 0 or from 1."
    )
    rank_by: str = option(
        "accuracy",
        "The figure that orders the settings. It is taken on each run's calibration rows.",
        choices=("accuracy", "mae", "qwk", "amae", "rps", "log_loss"),
    )
    samples: tuple[str, ...] = option((), "Ids of the images on which the report shows every setting.")
    workdir: str | None = option(None, "The sweep's folder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        match = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", self.shard)
        if not match or int(match[1]) > int(match[2]):
            raise InputError(
                f"`shard` takes a job's number and the count of jobs, such as 2/4, not {self.shard!r}."
            )
        if len(self.samples) > MOST_SAMPLES:
            raise InputError(f"`samples` takes at most {MOST_SAMPLES} ids.")

    @property
    def share(self) -> slice:
        """This job's runs. The job 0/N is the job N/N."""
        number, count = map(int, self.shard.split("/"))
        return slice((number - 1) % count, None, count)
