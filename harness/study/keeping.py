"""Replacing a report without losing anything in its folder that this study did not write."""

from collections.abc import Callable, Mapping

from harness.files import bytes_digest, digest, write_bytes
from harness.records.summary import SUMMARY
from harness.study.study import Study


def store_report(study: Study, files: Mapping[str, bytes | None], tell: Callable[[str], None]) -> None:
    """Write these files in the report folder, remove those that are None, and note what was written."""
    folder = study.report_folder
    present = {name: (folder / name).read_bytes() for name in files if (folder / name).is_file()}
    strange = [name for name, old in present.items() if bytes_digest(old) != study.record.written.get(name)]
    if doomed := [name for name in strange if present[name] != files[name]]:
        if (
            SUMMARY in strange or not study.record.written
        ):  # from a clone, a colleague, or a release that noted no digests
            shelf = study.folder / "earlier" / f"found_{digest(*map(bytes_digest, present.values()))[:6]}" / "report"
            for name, content in present.items():
                write_bytes(shelf / name, content)
            tell(f"The report that was in {folder} may hold work of yours. It is kept in {shelf}.")
        else:
            for path in (folder / name for name in doomed):
                kept = path.replace(path.with_stem(f"{path.stem}.edited-{bytes_digest(present[path.name])[:6]}"))
                use = f" To use it: python -m harness report {study.name} judgments={kept}" * (path.stem == "to_judge")
                tell(f"{path} was edited. That version is kept as {kept}.{use}")
    for name, new in files.items():
        if new is None:
            (folder / name).unlink(missing_ok=True)
            study.record.written.pop(name, None)
        else:
            write_bytes(folder / name, new)
            study.record.written[name] = bytes_digest(new)
    study.save()
