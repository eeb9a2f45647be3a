"""Parquet and SAS transport files, whose columns have names and types of their own."""

import struct
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ordinal_jax.data.tables.grid import Grid
from ordinal_jax.data.tables.limits import check_bytes, check_shape
from ordinal_jax.data.tables.options import DECIMAL_MARKS, TableFileOptions
from ordinal_jax.errors import InputError

# pandas reads the zeros of a transport file as 16^-65, the least number that the format can hold.
TRANSPORT_ZERO = 16.0**-65

_BLOCK_CELLS = 2**22


def read_parquet(path: Path, options: TableFileOptions, wanted: Callable[[str], bool]) -> Grid:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            facts = file.metadata
            check_shape(path, facts.num_rows, facts.num_columns)
            check_bytes(path, sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups)))
            # pandas stores an index without a name as such a column.
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            content = file.read([name for name in names if wanted(name)])
            content.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is damaged or no Parquet file ({error}). Write it again.") from error
    columns = []
    for name, column in zip(content.column_names, content.columns, strict=True):
        try:
            columns.append(as_text(column, options))
        except pa.ArrowException as error:
            raise InputError(
                f"{path}, column {name!r}: {column.type} is neither numbers nor text. Remove the column."
            ) from error
    return Grid(content.column_names, columns, np.arange(1, facts.num_rows + 1))


def read_transport(path: Path, options: TableFileOptions, wanted: Callable[[str], bool]) -> Grid:
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.PerformanceWarning)  # of pandas' own way to fill it
            warnings.filterwarnings("error", "xport file may be corrupted")
            reader = pd.read_sas(file, format="xport", encoding=options.encoding, iterator=True)
            check_shape(path, reader.nobs, len(reader.columns))
            pieces: dict[str, list[pa.Array]] = {name: [] for name in reader.columns if wanted(name)}
            step = max(1, _BLOCK_CELLS // len(reader.columns))
            for _ in range(0, reader.nobs, step):
                block = reader.read(step)
                for name, piece in pieces.items():
                    piece.append(as_text(pa.array(block[name].replace(TRANSPORT_ZERO, 0.0)), options))
    except InputError:
        raise
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is damaged, or not in the encoding {options.encoding}. Try `encoding=cp1252`."
        ) from error
    except (ValueError, TypeError, struct.error, UserWarning) as error:
        raise InputError(
            f"{path} is damaged or no SAS transport file of version 5. Download or write it again."
        ) from error
    columns = [pa.chunked_array(piece, pa.large_string()) for piece in pieces.values()]
    return Grid(list(pieces), columns, np.arange(1, reader.nobs + 1))


def as_text(column: pa.Array | pa.ChunkedArray, options: TableFileOptions) -> pa.Array | pa.ChunkedArray:
    text = column.cast(pa.large_string())
    if pa.types.is_floating(column.type):
        # Ids and codes are often stored as floats, and 2017000001000 must not become 2.017000001e+12.
        column = column.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.large_string())
        text = pc.if_else(pc.is_nan(column), None, pc.coalesce(integers, text))
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        text = pc.replace_substring(text, ".", DECIMAL_MARKS[options.decimal or "point"])
    return text.fill_null("")
