"""Runs an image method's training through the loop, and makes the model that is stored."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from morf_jax.backbones.network import restore_kernels
from morf_jax.methods import timing
from morf_jax.methods.features import for_grading, of_rows
from morf_jax.methods.stored_network import (
    Features,
    NetworkSpec,
    backbone_of,
    features_of,
)
from morf_jax.methods.training_rows import even_sample
from morf_jax.options import ImageOptions
from ordinal_jax import notes
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_of, image_part
from ordinal_jax.data.splits import Split
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.progress import log
from ordinal_jax.training.batches import Batches
from ordinal_jax.training.inference import apply_to_rows, make_validate, rows_per_batch
from ordinal_jax.training.loop import Learner, train
from ordinal_jax.training.pacing import current_clock
from ordinal_jax.uncertainty import familiarity

_FAMILIAR_IMAGES = 512
_HINT = notes.info(
    "from_scratch",
    "This network starts from scratch. `preset=auto` fine-tunes ImageNet weights for a given time.",
)


class Training(NamedTuple):
    """What a `Recipe` has made ready.

    Attributes:
        inputs: the dataset, which gives `Features` in place of images if the network is frozen.
        viewed: the network's spec, with the views that the stored model averages.
        start: the network's first variables, with whole kernels.
    """

    inputs: Dataset
    split: Split
    options: ImageOptions
    batches: Batches
    viewed: NetworkSpec
    start: dict[str, Any]

    def run(
        self,
        learner: Learner,
        state: Any,
        apply: Callable[..., Outputs],
        workdir: Path | None,
        spec: NetworkSpec,
    ) -> tuple[Fitted, Diagnostics]:
        """`learner.arrays` gives what `apply` takes. `spec` is the method's, with one view."""
        dataset, options = self.inputs, self.options
        sample = even_sample(self.split.train, _FAMILIAR_IMAGES)
        pacer = None
        if options.paced:
            cost = timing.time_prediction(
                lambda rows: self.features(self.start, rows), sample, rows_per_batch(dataset)
            )
            if dataset.cases and not self.viewed.frozen:  # that was one image of each
                cost = cost._replace(each_row=cost.each_row * dataset.cases.sizes.mean())
            pacer = timing.make_pacer(
                options, self.batches, self.split, cost, len(sample) * options.flag_unfamiliar
            )
        elif (
            not options.pretrained
            and options.minutes is None
            and current_clock().fits_left == current_clock().fits
        ):
            log.info(_HINT)
        validate = make_validate(
            functools.partial(apply, spec),
            dataset,
            self.split.validation,
            lambda arrays: for_grading([Fitted(spec, arrays)], dataset, self.split.validation),
        )

        def compile_prediction(arrays: dict[str, Any]) -> None:
            if validate and not dataset.cases:
                apply_to_rows(functools.partial(apply, spec), arrays, dataset, sample[:1])
            self.features(self.start, sample[:1])

        learner = learner._replace(validate=validate, warm_up=compile_prediction)
        trained = train(learner, state, self.batches, options, workdir, pacer)
        start, arrays = self.start, dict(trained.arrays)
        if self.viewed.frozen:
            arrays |= {"params": start["params"] | arrays["params"], "batch_stats": start["batch_stats"]}
        else:
            arrays["params"] = restore_kernels(arrays["params"], start["params"], start["windows"])
        if options.flag_unfamiliar:
            arrays["familiar"] = familiarity.fit_features(of_rows(self.viewed, arrays, dataset, sample).early)
        paced = timing.notes(int(trained.history["steps"].sum()), self.batches, options) if pacer else ()
        diagnostics = Diagnostics({"history": trained.history}, (trained.note, *paced))
        return Fitted(replace(spec, views=self.viewed.views), arrays), diagnostics

    def features(self, arrays: dict[str, Any], rows: np.ndarray) -> Features:
        if self.viewed.frozen:
            return image_of(self.inputs.take(rows))
        forward = functools.partial(features_of, self.viewed.of_backbone())
        return apply_to_rows(forward, backbone_of(arrays), image_part(self.inputs), rows)
