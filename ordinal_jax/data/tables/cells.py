"""Writes values that have types of their own as the text that a CSV file would hold."""

import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ordinal_jax.data.tables.options import DECIMAL_MARKS, TableFileOptions


def arrow_text(column: pa.Array | pa.ChunkedArray, options: TableFileOptions) -> pa.Array | pa.ChunkedArray:
    text = column.cast(pa.large_string())
    if pa.types.is_floating(column.type):
        # Ids and codes are often stored as floats, and 2017000001000 must not become 2.017000001e+12.
        column = column.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.large_string())
        text = pc.if_else(pc.is_nan(column), None, pc.coalesce(integers, text))
    if options.decimal == "comma" and (pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)):
        text = pc.replace_substring(text, ".", ",")
    return text.fill_null("")


def pandas_text(values: pd.Series | pd.Index, options: TableFileOptions) -> pa.Array:
    """Raises a `TypeError` for values such as lists."""
    codes, found = pd.factorize(values)
    distinct = pd.Index(found)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories[distinct.codes]
    if distinct.dtype.kind in "iuf" or isinstance(distinct.dtype, pd.StringDtype):
        texts = arrow_text(pa.array(distinct.to_numpy()), options)
    else:
        texts = pa.array([value_text(value, options) for value in distinct], pa.large_string())
    return texts.take(pa.array(codes, mask=codes < 0)).fill_null("")


def value_text(value: Any, options: TableFileOptions) -> str:
    if isinstance(value, float | np.floating | Decimal):
        return str(value).removesuffix(".0").replace(".", DECIMAL_MARKS[options.decimal or "point"])
    if isinstance(value, bytes):
        return value.decode(options.encoding)
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)
