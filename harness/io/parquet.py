"""Parquet files, with the columns that Spark and Hive keep in the names of their folders."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet


def parquet_schema(path: Path) -> pa.Schema:
    return _completed(pyarrow.parquet.read_schema(path).empty_table(), _partition(path)).schema


def parquet_pieces(path: Path, rows: int) -> Iterator[pa.Table]:
    file, partition = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False), _partition(path)
    return (_completed(pa.Table.from_batches([batch]), partition) for batch in file.iter_batches(rows))


def dataset_files(folder: Path) -> list[Path]:
    """Without Spark's markers, checksums and unfinished work."""
    from pyarrow import dataset  # slow to load

    return sorted(map(Path, dataset.dataset(folder, pa.schema([]), "parquet").files))


def is_empty_part(path: Path) -> bool:
    """Spark writes a file for each task, even for one that had no rows."""
    with suppress(pa.ArrowException):  # reading it will say what is wrong
        return not (path.stat().st_size and pyarrow.parquet.read_metadata(path).num_rows)
    return False


def _partition(path: Path) -> dict[str, str | None]:
    folders = list(takewhile(lambda name: "=" in name, (folder.name for folder in path.absolute().parents)))[::-1]
    if not folders:
        return {}
    from pyarrow import dataset  # slow to load

    keys = pa.schema({name.partition("=")[0]: pa.string() for name in folders})
    return dict(dataset.get_partition_keys(dataset.HivePartitioning(keys).parse("/".join([*folders, path.name]))))


def _completed(table: pa.Table, partition: dict[str, str | None]) -> pa.Table:
    for name in (name for name in partition if name not in table.column_names):
        table = table.append_column(name, pa.repeat(pa.scalar(partition[name], pa.string()), len(table)))
    return table.flatten()
