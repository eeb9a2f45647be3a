"""What a run has to tell its user, as records, and the one place that words them."""

import itertools
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

Severity = Literal["info", "warning"]

_EXAMPLES_SHOWN = 3
_EXAMPLE_LENGTH = 200


def shortened(text: str, longest: int) -> str:
    """The middle goes, since paths, ids and names mostly differ at an end.

    >>> shortened("scans/2019/left/0412.png", 16)
    'scans/2…0412.png'
    """
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


class Note(str):
    """One finding. As text, it is what the console says.

    Attributes:
        kind: a fixed name for what was found, such as "left_out".
        severity: "warning" if a result may mislead, or else "info".
        values: the counts and names that fill `template`. They tell nothing about one patient.
        examples: the first ids, paths or cells concerned. These are private, and `public` has none of them.
        private: whether all of it may tell of a patient. Then `public` is empty.

    >>> found = warning("blank", "{count:,} images are blank.", count=1200, examples=["a.png", "b.png"])
    >>> print(found, found.public, sep="\\n")
    Warning: 1,200 images are blank. For example: a.png; b.png.
    Warning: 1,200 images are blank.
    """

    kind: str
    severity: Severity
    template: str
    values: Mapping[str, Any]
    examples: tuple[str, ...]
    private: bool
    public: str

    def __new__(
        cls,
        kind: str,
        severity: Severity,
        template: str,
        values: Mapping[str, Any],
        examples: Iterable[Any],
        private: bool = False,
    ) -> Self:
        plain = {name: value.item() if hasattr(value, "item") else value for name, value in values.items()}
        shown = tuple(
            shortened(str(one), _EXAMPLE_LENGTH) for one in itertools.islice(examples, _EXAMPLES_SHOWN)
        )
        text = "Warning: " * (severity == "warning") + template.format_map(plain)
        self = super().__new__(cls, f"{text} For example: {'; '.join(shown).rstrip('.')}." if shown else text)
        self.kind, self.severity, self.template, self.values = kind, severity, template, plain
        self.examples, self.private, self.public = shown, private, "" if private else text
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Note, tuple(self.record().values())

    def record(self) -> dict[str, Any]:
        """The arguments of `Note`, in JSON's types."""
        names = "kind", "severity", "template", "values", "examples", "private"
        return {name: getattr(self, name) for name in names}

    def followed_by(self, template: str, **values: Any) -> "Note":
        """The same finding with one more sentence."""
        longer = f"{self.template} {template}"
        return Note(self.kind, self.severity, longer, {**self.values, **values}, self.examples, self.private)


def info(kind: str, template: str, /, *, examples: Iterable[Any] = (), **values: Any) -> Note:
    """A note on what was done. Users' text goes into `values` or `examples`, and never into `template`."""
    return Note(kind, "info", template, values, examples)


def warning(kind: str, template: str, /, *, examples: Iterable[Any] = (), **values: Any) -> Note:
    """A note on why a result may mislead."""
    return Note(kind, "warning", template, values, examples)


def is_warning(note: Note) -> bool:
    return note.severity == "warning"


class ResultWarning(UserWarning):
    """A result may mislead. Its `note` has the `kind` and the `values` of what was found."""

    def __init__(self, note: Note) -> None:
        super().__init__(note)
        self.note = note


def warn(notes: Iterable[Note]) -> None:
    """Raises the warnings among `notes` at the line that called a public function."""
    for note in filter(is_warning, notes):
        warnings.warn(ResultWarning(note), stacklevel=3)
