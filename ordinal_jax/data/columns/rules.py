"""What `missing`, `recode` and `censored` do to a column's cells, before anything else reads them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import comparable
from ordinal_jax.data.columns.options import ColumnOptions, JoinOptions
from ordinal_jax.data.columns.source import Rule
from ordinal_jax.data.tables.numbers import parse_numbers
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError


def split_flag(table: Table, flag: str, text: str) -> tuple[str | None, list[str]]:
    """Parses `COLUMN:A,B` or `A,B`. A column's name may hold colons itself."""
    for place in (place for place, character in enumerate(text) if character == ":"):
        if column := table.find(text[:place]):
            return column, [item.strip() for item in text[place + 1 :].split(",")]
    if ":" in text:
        table.require(text.partition(":")[0], f"`{flag}`")
    return None, [item.strip() for item in text.split(",")]


def parse_rules(
    table: Table, options: ColumnOptions | JoinOptions, features: Iterable[str], known: Mapping[str, Rule]
) -> dict[str, Rule]:
    """The `known` rules with the user's added. A recoding wins over a missing code."""
    rules = {name: rule.copy() for name, rule in known.items()}
    for text in options.missing:
        column, codes = split_flag(table, "missing", text)
        for name in [column] if column else features:
            rule = rules.setdefault(name, {})
            rule["missing"] = [*rule.get("missing", ()), *codes]
    for text in options.recode:
        column, pairs = split_flag(table, "recode", text)
        if column is None or not all("=" in pair for pair in pairs):
            raise InputError(f"`recode={text}` is not of the form COLUMN:OLD=NEW,OLD=NEW.")
        changes = {old.strip(): new.strip() for old, _, new in (pair.rpartition("=") for pair in pairs)}
        rule = rules.setdefault(column, {})
        rule["recode"] = rule.get("recode", {}) | changes
    for name in options.censored:
        rules.setdefault(table.require(name, "`censored`"), {})["censored"] = True
    return rules


def apply_rules(table: Table, rules: Mapping[str, Rule]) -> Table:
    frame = table.frame.copy(deep=False)
    for name in rules.keys() & set(frame.columns):
        frame[name] = apply_rule(frame[name], rules[name], table.decimal)
    orders = dict(table.orders)
    for name in rules.keys() & orders.keys():
        changed = apply_rule(pd.Series(orders[name]), rules[name], table.decimal)
        orders[name] = tuple(changed[changed != ""].unique())
    return replace(table, frame=frame, orders=orders)


def apply_rule(cells: pd.Series, rule: Rule, decimal: str) -> pd.Series:
    changes = {comparable(code): "" for code in rule.get("missing", ())}
    for old, new in rule.get("recode", {}).items():
        changes[comparable(old)] = new.replace(".", decimal) if isinstance(comparable(new), float) else new
    codes, distinct = pd.factorize(cells)
    kept = distinct.str.replace(r"^([<>]=?|[≤≥])\s*", "", regex=True) if rule.get("censored") else distinct
    # The table's decimal mark decides whether 9,000 is the code 9 or the code 9000.
    numbers = parse_numbers(pd.Series(distinct), decimal)
    keys = [comparable(old) if np.isnan(x) else x for old, x in zip(distinct, numbers, strict=True)]
    changed = [changes.get(key, same) for key, same in zip(keys, kept, strict=True)]
    return pd.Series(pd.array(changed, dtype=str).take(codes), index=cells.index)


def describe_rule(rule: Rule) -> str:
    parts = [f"{old} is {new or 'missing'}" for old, new in rule.get("recode", {}).items()]
    if "missing" in rule:
        parts.append(f"{', '.join(rule['missing'])} missing")
    if rule.get("censored"):
        parts.append("censored values at their bound")
    return "; ".join(parts)
