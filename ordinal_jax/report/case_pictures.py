"""Shows what decided a case: the images that got the most attention and, for tiles, where they lie."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ordinal_jax.data.dataset import Cases, Dataset, Tiling
from ordinal_jax.data.joined.source import with_image
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.report import pictures
from ordinal_jax.report.page import Gallery

_SHOWN, _SIDE, _GAP, _DIGIT = 4, 160, 4, 16
_CASES_AT_ONCE = 32
_CAPTION = (
    "Each shows the images that got the most attention, with their share of it, above their heat maps. "
    "They are what the model reacts to, and need not hold a lesion."
)
_OVERVIEW_CAPTION = " The overview marks those tiles, and colours all by their attention."


class Decided(NamedTuple):
    """One case's picture, and a line for each of the images in it."""

    picture: Image.Image
    lines: list[str]


def gallery(predictor: Predictor, predictions: Predictions, caption: str) -> Gallery:
    dataset, cards = predictions.dataset, []
    lines, shown = predictions.frame().to_dict("records"), decided(predictor, dataset, predictions.rows)
    for row, line, one in zip(predictions.rows, lines, shown, strict=True):
        called = line["prediction"]
        grade = f"is {line['label']}, called {called} with p = {line[f'p_{called}']:.2f}"
        cards.append(pictures.card(dataset, row, [one.picture], [grade, *one.lines]))
    tiled = bool(dataset.cases and dataset.cases.tiling)
    return Gallery(cards, f"{caption} {_CAPTION}{_OVERVIEW_CAPTION * tiled}", wide=True)


def decided(predictor: Predictor, dataset: Dataset, rows: np.ndarray) -> Iterator[Decided]:
    for some in np.split(rows, range(_CASES_AT_ONCE, len(rows), _CASES_AT_ONCE)):
        cases = predictor.shortcut(dataset, some).cases
        assert dataset.cases and cases and cases.attention is not None
        best = [np.argsort(-weights, kind="stable")[:_SHOWN] for weights in cases.attention[some]]
        cases = replace(dataset.cases, attention=cases.attention)
        owners = np.repeat(some, list(map(len, best)))
        images = np.concatenate([own[places] for own, places in zip(cases.members[some], best, strict=True)])
        heat = iter(_heat(predictor, dataset, owners, images))
        for row, places in zip(some, best, strict=True):
            yield _of_case(cases, row, places, [next(heat) for _ in places])


def _heat(predictor: Predictor, dataset: Dataset, owners: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Of each image, as if it were all of its case."""

    def take(some: np.ndarray) -> object:
        assert dataset.cases
        return with_image(dataset.take(owners[some]), dataset.cases.images.take(images[some]))

    return pictures.saliency(predictor, replace(dataset, take=take), np.arange(len(images)))


def _of_case(cases: Cases, row: int, places: np.ndarray, heat: list[np.ndarray]) -> Decided:
    assert cases.attention is not None
    members, weights, columns, lines = cases.members[row], cases.attention[row], [], []
    for number, (image, weight, values) in enumerate(
        zip(members[places], weights[places], heat, strict=True), 1
    ):
        plain = ImageOps.contain(Image.fromarray(pictures.pixels(cases.images, image)), (_SIDE, _SIDE))
        share = f"{weight:.0%}" if weight >= 0.01 else f"{weight:.2%}"
        columns.append(
            (_labelled(plain.convert("RGB"), f"{number}: {share}"), pictures.under_heat(plain, values))
        )
        lines.append(f"{number}: {cases.images.ids[image]} ({share})")
    width, height = _SHOWN * (_SIDE + _GAP) - _GAP, columns[0][0].height + _GAP
    equal = len(members) > 1 and np.ptp(weights) < 1e-6 * weights.max()  # as under a probe alone
    overview = cases.tiling and not equal and _overview(cases.tiling, members, weights, places, width)
    top = overview.height + _GAP if overview else 0
    sheet = Image.new("RGB", (width, top + 2 * height - _GAP), "white")
    if overview:
        sheet.paste(overview, ((width - overview.width) // 2, 0))
    for column, pair in enumerate(columns):
        for line, picture in enumerate(pair):
            sheet.paste(picture, (column * (_SIDE + _GAP), top + line * height))
    if equal:
        lines.append(f"All {len(members):,} count equally, so none of these decided the case.")
    elif others := len(members) - len(places):
        lines.append(f"{others:,} more have {max(0, 1 - weights[places].sum()):.0%}")
    return Decided(pictures.with_scale(sheet), lines)


def _overview(
    tiling: Tiling, tiles: np.ndarray, weights: np.ndarray, places: np.ndarray, width: int
) -> Image.Image:
    """The large images that hold the tiles at `places`, side by side."""
    wholes = list(dict.fromkeys(tiling.whole[tiles[places]].tolist()))
    side = min(width // len(wholes), 3 * _SIDE)
    strip = Image.new("RGB", (side * len(wholes), side))
    for number, whole in enumerate(wholes):
        image = Image.fromarray(pictures.pixels(tiling.wholes, whole))
        boxes, own = tiling.boxes[tiles] * side / image.width, tiling.whole[tiles] == whole
        heat = Image.new("L", (side, side))
        for place in np.flatnonzero(own)[np.argsort(weights[own])]:
            ImageDraw.Draw(heat).rectangle(boxes[place].tolist(), round(160 * weights[place] / weights.max()))
        picture = pictures.coloured(image.resize(heat.size), heat)
        for rank, place in enumerate(places, 1):
            if own[place]:
                ImageDraw.Draw(picture).rectangle(boxes[place].tolist(), outline="cyan")
                left, top, right, _ = boxes[place].tolist()
                left = left if right - left > 2 * _DIGIT else right  # beside a small tile, not over it
                _labelled(picture, str(rank), [min(left, side - _DIGIT), min(top, side - _DIGIT)])
        strip.paste(picture, (number * side, 0))
    return strip


def _labelled(image: Image.Image, text: str, corner: list[float] | None = None) -> Image.Image:
    left, top = corner or (1, 1)
    font = ImageFont.load_default(_DIGIT)
    ImageDraw.Draw(image).text((left + 2, top), text, "white", font, stroke_width=2, stroke_fill="black")
    return image
