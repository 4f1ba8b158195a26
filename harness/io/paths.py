"""From `data.path` to files, and to the part of a given split that each file is."""

import glob
import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from harness.config import DataConfig
from harness.errors import DataError, some
from harness.io.text import is_parquet

PARTS = {
    "train": "train", "training": "train", "trainingset": "train",
    "vali": "valid", "valid": "valid", "validation": "valid", "validationset": "valid",
    "val": "valid", "dev": "valid",
    "test": "test", "testing": "test", "testset": "test",
}  # fmt: skip
SIDE_FILES = (".query", ".group", ".weight", ".init", ".position", ".base_margin", ".bin")  # LightGBM's and XGBoost's
_OTHER_ENDINGS = "|".join(map(re.escape, (*SIDE_FILES, ".md", ".crc", ".pdf")))
_NOT_DATA = re.compile(rf"(?i)^([._]|readme|licen[cs]e)|({_OTHER_ENDINGS})$")
_VERSIONED = {
    "Delta Lake": ("_delta_log/*", "Spark or polars.read_delta"),
    "Iceberg": ("metadata/*.metadata.json*", "Spark or polars.scan_iceberg"),
    "Hudi": (".hoodie/*", "Spark"),
}


def is_found(path: str) -> bool:
    given = Path(path).expanduser()
    return given.exists() or bool(glob.glob(str(given)))  # noqa: PTH207


def relocated(config: DataConfig, place: Callable[[str], str]) -> DataConfig:
    """The settings, with each file where `place` says that it is. Model labels may name a column instead."""
    path, judgments, clicks = (source and place(source) for source in (config.path, config.judgments, config.clicks))
    labels = tuple(place(source) if is_found(place(source)) else source for source in config.model_labels)
    models = {
        name: place(name) for name in (config.incumbent, *config.baselines) if name and is_model_file(place(name))
    }
    baselines = tuple(models.get(name, name) for name in config.baselines)
    config = replace(config, incumbent=models.get(str(config.incumbent), config.incumbent), baselines=baselines)
    return replace(config, path=path, judgments=judgments, clicks=clicks, model_labels=labels)


def is_model_file(source: str) -> bool:
    """Else `data.incumbent`, or an entry of `data.baselines`, names a column."""
    return os.path.isfile(os.path.expanduser(source))  # noqa: PTH111, PTH113


def model_files(config: DataConfig) -> list[str]:
    return [source for source in (config.incumbent, *config.baselines) if source and is_model_file(source)]


def beside_the_data(config: DataConfig) -> list[str]:
    """The files, folders and globs that are read as well as `data.path`."""
    labels = [source for source in config.model_labels if source != config.path and is_found(source)]
    return [source for source in (config.judgments, config.clicks, *labels, *model_files(config)) if source]


def locate(path: str, exclude: Collection[str] = ()) -> dict[Path, str | None]:
    """Each file to read, with its part: train, valid, test, a fold's number, or None."""
    given = Path(path).expanduser()
    if given.is_file():
        return {given: None}
    folds = {entry: number for entry in _entries(path) if entry.is_dir() and (number := _fold_number(entry))}
    if folds:
        return _test_files(folds)
    skipped = {Path(other).resolve() for other in exclude}
    files = [file for file in list_files(path) if file.resolve() not in skipped] or list_files(path)
    parts = {file: _named_part(_table_of(file)) or _fold_number(file) for file in files}
    if len(set(parts.values())) == 1:
        return dict.fromkeys(files)
    if strays := [file.name for file, part in parts.items() if part is None]:
        raise DataError(
            f"{path} holds the parts of a split, and also {some(strays)}. Move what is not a part, "
            "or choose the files with a glob."
        )
    return parts


def list_files(path: str) -> list[Path]:
    """The file, or the data files in a folder or a glob."""
    if (given := Path(path).expanduser()).is_file():
        return [given]
    entries = _entries(path)
    _refuse_versioned({given, *filter(Path.is_dir, entries)})
    files = [file for entry in entries for file in _data_files(entry)]
    _refuse_versioned({folder for file in files if is_parquet(file) for folder in file.absolute().parents})
    if not files:
        raise DataError(f"{path} holds no data files. Name a file, or the folder that has them.")
    return files


def run_files(path: str) -> list[Path]:
    """Each is one run, and so is a folder that Spark wrote."""
    return list(dict.fromkeys(map(_table_of, list_files(path)))) if not Path(path).is_file() else [Path(path)]


def partition_of(path: Path) -> dict[str, str | None]:
    """The columns that Spark and Hive keep in the names of a file's folders."""
    folders = list(takewhile(lambda name: "=" in name, (folder.name for folder in path.absolute().parents)))[::-1]
    if not folders:
        return {}
    from pyarrow import dataset  # slow to load

    keys = pa.schema({name.partition("=")[0]: pa.string() for name in folders})
    return dict(dataset.get_partition_keys(dataset.HivePartitioning(keys).parse("/".join([*folders, path.name]))))


def _refuse_versioned(folders: set[Path]) -> None:
    """These tables keep the files of earlier versions, and only their own logs say which rows are live."""
    for folder in sorted(folders):
        for kind, (marker, reader) in _VERSIONED.items():
            if any(folder.glob(marker)):
                raise DataError(
                    f"{folder} is a table of {kind}, whose files also hold rows that were deleted or replaced. "
                    f"Read it with {reader}, and pass the DataFrame or save it as plain Parquet in another folder."
                )


def _data_files(entry: Path) -> list[Path]:
    """A folder counts if it is a table or a partition as Spark writes them."""
    if _NOT_DATA.search(entry.name):
        return []
    is_spark = entry.is_dir() and ("=" in entry.name or entry.suffix == ".parquet" or any(entry.glob("part-*.parquet")))
    files = _dataset_files(entry) if is_spark else [entry] * entry.is_file()
    if is_spark and (odd := [file for file in files if file.stat().st_size and not is_parquet(file)]):
        raise DataError(f"{odd[0]} is in a partition's folder, and only Parquet is read from those. Convert it.")
    return [file for file in files if not (_is_part(file) and _is_empty(file))]


def _dataset_files(folder: Path) -> list[Path]:
    """Without Spark's markers, checksums and unfinished work."""
    from pyarrow import dataset  # slow to load

    return sorted(map(Path, dataset.dataset(folder, pa.schema([]), "parquet").files))


def _is_empty(path: Path) -> bool:
    """Spark writes a file for each task, even for one that had no rows."""
    with suppress(pa.ArrowException):  # reading it will say what is wrong
        return not (path.stat().st_size and pyarrow.parquet.read_metadata(path).num_rows)
    return False


def _is_part(file: Path) -> bool:
    return file.name.startswith("part-") and file.suffix == ".parquet"


def _entries(path: str) -> list[Path]:
    given = Path(path).expanduser()
    if given.is_dir():
        return sorted(given.iterdir())
    if not (found := sorted(map(Path, glob.glob(str(given))))):  # noqa: PTH207
        raise DataError(f"No such file or folder: {path}")
    return found


def _table_of(file: Path) -> Path:
    """Spark names the folder, and only numbers the files. A partition becomes a column, and needs no name."""
    if not _is_part(file):
        return file
    return next(folder for folder in file.absolute().parents if "=" not in folder.name)


def _named_part(file: Path) -> str | None:
    named = {PARTS[word] for word in re.findall("[a-z]+", file.name.lower()) if word in PARTS}
    return named.pop() if len(named) == 1 else None


def _fold_number(entry: Path) -> str | None:
    match = re.match(r"(?i)(?:s|fold)[_ -]?(\d+)(\.|$)", entry.name)
    return match[1] if match else None


def _test_files(folds: dict[Path, str]) -> dict[Path, str | None]:
    """LETOR's Fold folders rotate the same parts, so their test files hold every query once."""
    layouts = [
        {part: file for file, part in locate(str(folder)).items()}
        for folder in sorted(folds, key=lambda folder: int(folds[folder]))
    ]
    for before, layout in zip(layouts[-1:] + layouts[:-1], layouts, strict=True):
        valid, test = layout.get("valid"), before.get("test")
        if not valid or not test or valid.stat().st_size != test.stat().st_size:
            raise DataError(
                f"The Fold folders in {next(iter(folds)).parent} do not rotate as LETOR's do, where each "
                "validates on the test file of the one before. Point data.path at one of them."
            )
    return {layout["test"]: str(number) for number, layout in enumerate(layouts, start=1)}
