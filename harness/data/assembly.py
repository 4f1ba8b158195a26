"""Sheets become a `Dataset`: merged, joined to their evidence, checked and ordered."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.arrays import Array, run_offsets, spread, totals
from harness.config import DataConfig
from harness.data.baselines import column_baselines
from harness.data.dataset import INCUMBENT, LOGGED_ORDER, Baseline, Dataset, Truth
from harness.data.evidence import CLICKS, JUDGMENTS, Clicks, Evidence, HumanGrades, no_judgments
from harness.data.grades import collapse, decide_scale, no_match
from harness.data.hashing import combine, hash_rows, hash_text, pair_keys
from harness.data.judges import join_model_labels, judge_files, read_model_labels, source_ids
from harness.data.sheets import Sheet
from harness.data.units import find_units
from harness.errors import DataError, count, some
from harness.io.paths import model_files
from harness.io.spool import blocks_of, spooled
from harness.io.text import MAX_QUERY_ROWS, where
from harness.machine import in_threads


def assemble(sheet: Sheet, judged: Sheet | None, log: Sheet | None, config: DataConfig, notes: list[str]) -> Dataset:
    """`judged`, with one judgment a pair, and `log` are the sheets of evidence that has files of its own."""
    has_ids, source = "doc" in sheet.rows, config.judgments or config.path or sheet.rows["file"].iloc[0]
    if judged is not None and not has_ids:
        raise DataError(f"{config.path} has no document ids to join judgments on. Set data.columns.doc.")
    if log is not None and (sheet.clicks or not has_ids):
        raise DataError("A log is joined to features by query and document: give one log, and set data.columns.doc.")
    sheet = replace(sheet, rows=_separate_parts(sheet.rows)).numbered()
    given = [sheet.model_labels, *([judged.model_labels] if judged else [])]
    files = judge_files(config, [*sheet.schema.roles, *(judged.judges if judged else ())])
    if judged is not None or (
        "label" not in sheet.rows and (log or sheet.clicks or files or len(sheet.judges.columns))
    ):
        sheet.rows["label"] = np.nan
    elif "label" not in sheet.rows:
        raise DataError(
            f"{sheet.rows['file'].iloc[0]} has no label column among {some(sheet.schema.roles, 10)}. Set "
            "data.columns.label, give a file of judgments as data.judgments, or for a log set data.columns.click and "
            "data.columns.position."
        )
    model_labels = pd.concat([*given, read_model_labels(files, sheet.rows, config)])
    rows = collapse(sheet.rows, config, notes) if has_ids else sheet.rows
    if len(rows) < len(sheet.rows) and not sheet.clicks:  # a log's features may drift, and the first ones count
        _check_copies(sheet.rows, sheet.features)
    sources, rows, outside = rows.index.to_numpy(), rows.reset_index(drop=True), no_judgments()
    judges = join_model_labels(rows, _at(sheet.judges, sources), model_labels, notes)
    if judged is not None and (judged.rows["label"].count() or not len(model_labels)):
        rows, outside = _join_judgments(rows, judged.rows.dropna(subset="label"), notes)
    clicks = joined_clicks(log, rows) if log else sheet.clicks and sheet.clicks.take(sources)
    _check(rows, needs_labels=not (clicks or judges.table.size))
    grades = human_grades(rows, outside, rows["label"].hasnans, judged or sheet, source, config, notes)
    evidence = Evidence(grades, clicks, judges)
    baselines = column_baselines(sheet, sources, rows, evidence, config, notes)
    if "weight" in rows:
        notes.append("Weights shape training only: in the metrics, every query counts alike.")

    order = _label_free_order(rows, evidence.deciding.labels, sheet.features, has_ids)
    features = _gathered(sheet.features, sources[order], notes)
    sheet.features = features[:0]  # the input's copy may be as large as the memory
    candidates = with_units(_at(rows, order), order, features, has_ids, notes)
    baselines = {name: replace(each, given=each.given[order]) for name, each in baselines.items()}
    schema = replace(sheet.schema, notes=tuple(notes), evidence_in=evidence_in(judged or sheet, log or sheet))
    shown = _at(sheet.shown, sources[order])
    truth = None if sheet.truth is None else Truth(sheet.truth[sources[order]])
    data = Dataset(candidates, features, evidence.take(order), schema, shown, baselines, truth)
    data = noting_clicks(data, (log or sheet).clicks)
    return data if data.incumbent or config.incumbent in model_files(config) else _with_logged_order(data)


def human_grades(
    rows: pd.DataFrame,
    outside: pd.DataFrame,
    has_unjudged: bool,
    judged: Sheet,
    source: object,
    config: DataConfig,
    notes: list[str],
) -> HumanGrades | None:
    """The rows' labels and those outside them, on their scale. None if people have judged nothing."""
    if not len(labels := pd.concat([rows["label"], outside["label"]]).dropna()):
        return None
    scale, only_positives = judged.decided or decide_scale(
        labels.to_numpy(), has_unjudged, judged.form, config, source, notes
    )
    table = rows[["label"]] - scale.worst
    if "junk" in rows:
        table["junk"] = rows["junk"].eq(True)
    return HumanGrades(table, scale, only_positives, outside.assign(label=outside["label"] - scale.worst))


def evidence_in(judged: Sheet, log: Sheet) -> dict[str, tuple[str, ...]]:
    columns = {JUDGMENTS.noun: judged.columns.get(JUDGMENTS.noun), CLICKS.noun: log.columns.get(CLICKS.noun)}
    return {noun: names for noun, names in columns.items() if names}


def joined_clicks(log: Sheet, rows: pd.DataFrame) -> Clicks | None:
    """The log's counts, for these rows."""
    keys = pd.Series(pair_keys(log.rows)).drop_duplicates()
    found = np.append(keys.index, -1)[pd.Index(keys).get_indexer(pair_keys(source_ids(rows)))]
    return log.clicks and log.clicks.take(found)


def with_units(rows: pd.DataFrame, order: Array, features: Array, has_doc_ids: bool, notes: list[str]) -> pd.DataFrame:
    """The candidates of these ordered rows, which had the places `order` in the input."""
    offsets = run_offsets(rows["query"].array)
    units = find_units(rows, features, offsets, has_doc_ids)
    if related := int(np.sum(np.bincount(units)[units] > 1)):
        notes.append(
            f"{count(related, 'query')} are related by their group, their text or shared rows, "
            f"which leaves {len(np.unique(units)):,} independent ones."
        )
    rows = rows.drop(columns=["file", "line", "place", "label", "junk"], errors="ignore")
    return rows.assign(input_order=order, unit=spread(units, offsets).astype(np.int32))


def noting_clicks(data: Dataset, logged: Clicks | None) -> Dataset:
    """With what became of a log, if there is one."""
    if (clicks := data.evidence.clicks) is None or logged is None:
        return data
    if not clicks.total.any():
        raise DataError(
            "No clicked result of the log is among the candidates. Make their query and document ids alike."
        )
    shown, clicked = round(clicks.impressions.sum()), round(clicks.total.sum())
    data = data.noting(f"A click log: {count(shown, 'impression')} and {count(clicked, 'click')}.")
    if (lost := round(logged.impressions.sum()) - shown) > 0:
        data = data.noting(f"{count(lost, 'more impression')} left out, for matching no row of features.")
    return (
        data.noting("The clicks are for training, and the judgments for measuring.") if data.evidence.grades else data
    )


def _with_logged_order(data: Dataset) -> Dataset:
    clicks = data.evidence.clicks
    if not (clicks and data.has_features) or np.isnan(logged := clicks.logged_order()).all():
        return data
    data = replace(data, baselines={INCUMBENT: Baseline(LOGGED_ORDER, logged), **data.baselines})
    data = data.noting("The incumbent is the order in which results were shown, on average.")
    if shuffled := int(np.sum(totals(~np.isnan(logged), data.offsets) == 0)):
        return data.noting(f"The log does not show that order for {count(shuffled, 'query')}, so they only train.")
    return data


def _at(table: pd.DataFrame, rows: Array) -> pd.DataFrame:
    return table.iloc[rows].reset_index(drop=True) if len(table.columns) else pd.DataFrame(index=range(len(rows)))


def _join_judgments(rows: pd.DataFrame, judgments: pd.DataFrame, notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows with their labels, and the judgments of their queries that match no row."""
    match = pd.Index(pair_keys(judgments)).get_indexer(pair_keys(source_ids(rows)))
    if (match < 0).all():
        raise no_match("the judgments", judgments, "the candidates", source_ids(rows))
    matched = np.zeros(len(judgments), bool)
    matched[match[match >= 0]] = True
    judgments = judgments.filter(["query", "doc", "label", "junk"]).reset_index(drop=True)
    outside = judgments[~matched & judgments["query"].isin(rows["query"].unique())]
    notes.append(
        f"{matched.mean():.1%} of {count(len(judgments), 'judgment')} match a candidate; {len(outside):,} "
        f"more count in the ideal lists, and {(~matched).sum() - len(outside):,} are for other queries."
    )
    labels = judgments.filter(["label", "junk"]).reindex(match).set_axis(rows.index)
    return rows.assign(**labels), outside.sort_values(["query", "doc"], ignore_index=True)


def _separate_parts(rows: pd.DataFrame) -> pd.DataFrame:
    """A query id that occurs in two given parts is a query in each. The leakage audit reports it."""
    if "fold" not in rows:
        return rows
    pairs = rows[["query", "fold"]].drop_duplicates()
    shared = rows["query"].isin(pairs["query"][pairs["query"].duplicated()])
    if not shared.any():
        return rows
    renamed = rows["query"].mask(shared, rows["query"] + "@" + rows["fold"])
    return rows.assign(source_query=rows["query"], query=renamed)


def _check_copies(rows: pd.DataFrame, features: Array) -> None:
    copies = rows.assign(key=pair_keys(rows), content=hash_rows(features)).drop_duplicates(["key", "content"])
    if (again := copies["key"].duplicated()).any():
        clash = copies[copies["key"] == copies["key"][again].iloc[0]]
        raise DataError(
            f"{where(clash)}: query {clash['query'].iloc[0]!r} lists document {clash['doc'].iloc[0]!r} "
            "with different features. Keep one row; if these are separate searches, give each its own "
            "query id and keep them together with data.columns.group."
        )


def _check(rows: pd.DataFrame, needs_labels: bool) -> None:
    if needs_labels and rows["label"].isna().all():
        raise DataError(f"{rows['file'].iloc[0]} has no judged row. Fill in labels, or set data.judgments.")
    sizes = rows["query"].value_counts()
    if sizes.iloc[0] > MAX_QUERY_ROWS:
        raise DataError(
            f"Query {sizes.index[0]!r} has {sizes.iloc[0]:,} rows, past the limit of {MAX_QUERY_ROWS:,}. "
            "Check data.columns.query, or keep each query's top candidates."
        )
    for role in {"group", "segment"} & set(rows):
        values = rows.drop_duplicates(["query", role])
        if (again := values["query"].duplicated()).any():
            clash = values[values["query"] == values["query"][again].iloc[0]]
            raise DataError(f"{where(clash)}: query {clash['query'].iloc[0]!r} has more than one {role}. Keep one.")


def _label_free_order(rows: pd.DataFrame, labels: Array, features: Array, has_ids: bool) -> Array:
    codes, distinct = pd.factorize(rows["query"])
    queries = hash_text(distinct)[codes]
    within = combine(queries, hash_text(rows["doc"]) if has_ids else hash_rows(features))
    if has_ids:
        return np.lexsort((within, queries))
    # Rows that differ in nothing but the label get an order that favours no grade and ignores the file's.
    twins = combine(within, np.nan_to_num(labels, nan=-1).view(np.uint64))
    return np.lexsort((twins, within, queries))


def _gathered(features: Array, rows: Array, notes: list[str]) -> Array:
    """These rows, with no infinity: trees need only the order of values, and XGBoost refuses it."""
    largest, clipped = np.finfo(np.float32).max, []

    def gather(part: slice) -> Array:
        block = features[rows[part]]
        clipped.append(found := int(np.count_nonzero(np.isinf(block))))
        return np.asarray(block.clip(-largest, largest) if found else block)

    gathered = spooled(in_threads(gather, blocks_of(len(rows), features.shape[1])))
    if sum(clipped):
        notes.append(f"{count(sum(clipped), 'infinite feature value')} read as the largest finite one.")
    return gathered
