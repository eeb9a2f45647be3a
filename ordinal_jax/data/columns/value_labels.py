"""The words that a file of SPSS, Stata or SAS has for a column's codes.

They are stored with the model as recodings, so new rows may hold either the codes or the words.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pandas as pd

from ordinal_jax.data.classes import comparable, fold_text
from ordinal_jax.data.columns.concerns import Concern
from ordinal_jax.data.columns.rules import apply_rule, apply_rules
from ordinal_jax.data.columns.source import Rule, TableSource
from ordinal_jax.data.tables.numbers import is_missing
from ordinal_jax.data.tables.table import Table


def label_values(
    table: Table, rules: Mapping[str, Rule], names: Collection[str]
) -> tuple[Table, dict[str, Rule], list[Concern]]:
    """Of `names`, the columns whose every code has a word become categories, in the order of their codes.

    The user's `rules` may name a value by its code or by its word. The table's cells stay as they are.
    """
    rules, orders, concerns = dict(rules), {}, []
    for name in (name for name in table.value_labels if name in names):
        labels, rule = table.value_labels[name], rules.get(name, {})
        words = _words(labels, rule, table.decimal)
        cells = apply_rule(pd.Series(table.frame[name].unique()), rule, table.decimal)
        held = set(map(comparable, cells[~is_missing(cells)]))
        raw = set(map(comparable, table.frame[name].unique()))
        found = [code for code in words if comparable(code) in raw and words[code]]
        if held <= set(map(comparable, [*words, *words.values()])):
            changed = {labels[code]: word for code, word in words.items() if word != labels[code]}
            rules[name] = rule | {"recode": rule.get("recode", {}) | changed | words}
            found.sort(key=lambda code: (isinstance(key := comparable(code), str), key))
            orders[name] = tuple(dict.fromkeys(words[code] for code in found))
            continue
        if gone := {code: "" for code, word in words.items() if not word}:
            rules[name] = rule | {"recode": rule.get("recode", {}) | gone}
        if found:
            shown = ", ".join(f"{code} is {labels[code]!r}" for code in found[:3])
            text = (
                f"has labels for only some of its values ({shown}), so its codes are read as they are. "
                f"If one means no answer, add `missing='{name}:CODE'`."
            )
            concerns.append(Concern("labels", name, text))
    return replace(table, orders={**table.orders, **orders}), rules, concerns


def _words(labels: Mapping[str, str], rule: Rule, decimal: str) -> dict[str, str]:
    by_code = apply_rule(pd.Series(list(labels), dtype=str), rule, ".")
    by_word = apply_rule(pd.Series(list(labels.values()), dtype=str), rule, decimal)
    return {
        code: word if new == code else labels.get(new, new)
        for code, new, word in zip(labels, by_code, by_word, strict=True)
    }


def with_known_words(table: Table, source: TableSource, classes: tuple[str, ...]) -> Table:
    """A new file may have other codes for the same words, so its labels count if the model has them."""
    levels = {column.name: column.levels or () for column in source.columns}
    levels |= {column.name: column.levels for column in source.task if column.levels}
    rules: dict[str, Rule] = {}
    for name, known in (levels | {source.label: () if source.label_bins else classes}).items():
        column = table.find(name) or ""
        if not (labels := table.value_labels.get(column)):
            continue
        words = apply_rule(pd.Series(list(labels.values()), dtype=str), source.rules.get(name, {}), ".")
        if set(map(fold_text, words)) & set(map(fold_text, known)):
            rules[column] = {"recode": dict(labels)}
    return apply_rules(table, rules)
