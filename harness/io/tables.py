"""Tables whose cells have types of their own: Parquet and JSON."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from harness.errors import DataError
from harness.io.paths import partition_of
from harness.io.text import Names, opened, plain_name, without_half_characters

_PIECE_VALUES = 4_000_000
_WITH_NULLS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_ABOUT_A_RESPONSE = ("took", "timed_out", "status")


def parquet_names(path: Path) -> list[str]:
    return list(_completed(pyarrow.parquet.read_schema(path).empty_table(), partition_of(path)).column_names)


def parquet_pieces(path: Path, is_text: Names) -> Iterator[pd.DataFrame]:
    """Indexed by row, from 1."""
    file, partition = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False), partition_of(path)
    row = 1
    for batch in file.iter_batches(_PIECE_VALUES // max(file.metadata.num_columns, 1) + 1):
        table = _completed(pa.Table.from_batches([batch]).replace_schema_metadata(), partition).flatten()
        frame = table.to_pandas(split_blocks=True, date_as_object=False)
        for place, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
            if cells.null_count and cells.type in _WITH_NULLS and is_text(name):  # as floats, long ids are rounded
                frame.isetitem(place, cells.to_pandas(types_mapper=_WITH_NULLS.get))
        yield frame.set_axis(pd.RangeIndex(row, row := row + len(frame)))


def _completed(table: pa.Table, partition: dict[str, str | None]) -> pa.Table:
    for name in (name for name in partition if name not in table.column_names):
        table = table.append_column(name, pa.repeat(pa.scalar(partition[name], pa.string()), len(table)))
    return table.flatten()


def read_json(path: Path, limit: int | None = None) -> pd.DataFrame:
    """One document, or one a line."""
    with opened(path) as file:
        first = next((line for line in file if line.strip()), b"")
        is_whole = plain_name(path).lower().endswith(".json") or not first.rstrip().endswith(b"}")
        if is_whole or not any(line.strip() for line in file):
            with opened(path) as again, suppress(json.JSONDecodeError, RecursionError):
                return _from_document(_parsed(again.read().decode("utf-8-sig")), path)
    lines, records = [], []
    with opened(path) as file:
        for number, line in enumerate(islice(file, limit), start=1):
            if text := line.decode("utf-8-sig").strip():
                try:
                    records += (rows := _rows_of({**_parsed(text)}))
                except (ValueError, TypeError, RecursionError):
                    raise DataError(f"{path}, line {number}: each line must be one JSON object.") from None
                lines += [number] * len(rows)
    return pd.json_normalize(records).set_axis(lines)


def _whole_number(digits: str) -> int | str:
    """A long one stays text, or a null beside it would make it a float and round it."""
    return digits if len(digits) > 15 else int(digits)


_decode = json.JSONDecoder(parse_int=_whole_number).decode


def _parsed(text: str) -> Any:
    document = _decode(text)
    if "\\ud" in text or "\\uD" in text:
        return _decode(without_half_characters(json.dumps(document, ensure_ascii=False)))
    return document


def _rows_of(record: dict[str, Any]) -> list[dict[str, Any]]:
    """Itself, unless it is a judgment list of the Search Relevance Workbench, or an engine's response."""
    if not record.keys() & {"judgmentRatings", "ratings", "hits", "response", "_source"}:
        return [record]
    own = {key: value for key, value in record.items() if not isinstance(value, dict | list)}
    match record:
        case {"judgmentRatings": list(queries)} if _are_rows(queries):
            names = {"rating": "model_label"} if record.get("type") == "LLM_JUDGMENT" else {}
            return [_renamed(row, names) for query in queries for row in _rows_of(query)]
        case {"_source": {"judgmentRatings": list()} as judgments}:
            return _rows_of(judgments)
        case {"ratings": list(ratings)} if _are_rows(ratings) and all("docId" in rating for rating in ratings):
            return [own | rating for rating in ratings] or [own]
        case {"hits": {"hits": list(hits)}} | {"response": {"hits": {"hits": list(hits)}}} if _are_rows(hits):
            own = {key: value for key, value in own.items() if key not in _ABOUT_A_RESPONSE}
            return [own | _renamed(row, {"_id": "doc"}) for hit in hits for row in _rows_of(hit)]
        case {"response": {"docs": list(docs)}} if _are_rows(docs):
            match record:
                case {"responseHeader": {"params": {"q": str(query)}}} if not own:
                    own = {"query": query}
            return [own | _renamed(doc, {"id": "doc"}) for doc in docs]
    return [record]


def _are_rows(items: list[Any]) -> bool:
    return all(isinstance(item, dict) for item in items)


def _renamed(row: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in row.items()}


def is_nested(document: Any) -> bool:
    """Whether it is `{query: {doc: number}}`."""
    return isinstance(document, Mapping) and all(
        isinstance(scores, Mapping) and all(isinstance(score, Real) for score in scores.values())
        for scores in document.values()
    )


def from_nested(document: Mapping[Any, Mapping[Any, float]]) -> pd.DataFrame:
    rows = [(query, doc, score) for query, scores in document.items() for doc, score in scores.items()]
    return pd.DataFrame(rows, range(1, len(rows) + 1), ["query", "doc", "score"])


def _from_document(document: Any, path: Path) -> pd.DataFrame:
    """A list of rows, or a score for each document of each query as ranx and BEIR write it."""
    if is_nested(document):
        return from_nested(document)
    records = document if isinstance(document, list) else [document]
    rows = [row for record in records for row in _rows_of(record)] if _are_rows(records) else None
    if rows is None or (rows == [document] and all(isinstance(cell, dict | list) for cell in document.values())):
        raise DataError(f"{path} must be a list of rows (orient=records), a row a line, or {{query: {{doc: score}}}}.")
    return pd.json_normalize(rows).set_axis(range(1, len(rows) + 1))
