"""Trains one method on one fold, and writes its model, predictions, metrics and report.

    python -m launch.train --method=morf --dataset=lidc

The same command resumes a run that was stopped.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from launch import cluster, flags, runtime, settings
from launch.command import Command
from ordinal_jax.options import Options, option


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Options):
    workdir: str | None = option(None, "The run's folder; by default runs/<method>-<dataset>-<hash>.")


def _train(given: flags.Given) -> None:
    workdir = given.pop("workdir", None)
    hosts = flags.build(cluster.HostOptions, given)
    of_hosts = flags.field_names(cluster.HostOptions)
    chosen = settings.resolve({name: value for name, value in given.items() if name not in of_hosts})
    runtime.start()
    from launch import pipeline

    with cluster.joined(hosts):
        pipeline.run(chosen, pipeline.load_dataset(chosen), Path(workdir).expanduser() if workdir else None)


main = Command(
    __doc__,
    {"The run": [settings.Choice, TrainOptions], **settings.GROUPS, "Several hosts": [cluster.HostOptions]},
    _train,
)

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
