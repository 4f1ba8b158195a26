"""Rows as they were read become `Dataset`: merged, joined to judgments, checked and ordered."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.arrays import Array, run_offsets, spread, totals
from harness.config import DataConfig
from harness.data.clicks import Clicks, as_labels
from harness.data.dataset import LOGGED_ORDER, Dataset, no_judgments
from harness.data.hashing import combine, hash_rows, hash_text, pair_keys
from harness.data.incumbent import incumbent_ranks, orient_incumbent
from harness.data.judge_files import judge_files, read_model_labels
from harness.data.labels import collapse, no_match
from harness.data.model_labels import join_model_labels, judge_columns, model_labels_in, no_model_labels, opinion
from harness.data.reading import Sheet, Votes
from harness.data.scale import Scale, decide_scale
from harness.data.units import find_units
from harness.errors import ConfigError, DataError, count, some
from harness.io.spool import blocks_of, spooled
from harness.io.text import MAX_QUERY_ROWS, where
from harness.machine import in_threads


def assemble(sheet: Sheet, judgments: Votes | None, config: DataConfig, notes: list[str]) -> Dataset:
    has_ids, schema = "doc" in sheet.rows, sheet.schema
    rows, sources, outside = _one_row_a_pair(sheet, judgments, config, notes)
    if judge_columns(rows) and sheet.counts is None and rows["label"].isna().all():
        rows, outside = rows.assign(label=opinion(rows)), no_judgments()
        schema = replace(schema, scale=Scale(0, rows["label"].max(), from_model=True))
    _check(rows, needs_labels=sheet.counts is None)
    labels = pd.concat([rows["label"], outside["label"]])
    if labels.notna().any() and not schema.scale.from_model:
        form, source = (
            judgments.form if judgments else sheet.form,
            config.judgments or config.path or rows["file"].iloc[0],
        )
        scale = decide_scale(labels.dropna().to_numpy(), labels.hasnans, form, config, source, notes)
        rows, outside = (table.assign(label=table["label"] - scale.worst) for table in (rows, outside))
        schema = replace(schema, scale=scale)
    if "incumbent" in rows:
        log = None if sheet.counts is None else Clicks.of(sheet.counts, rows["pair"].to_numpy())
        evidence = rows if log is None else rows.assign(label=log.rates)
        rows = orient_incumbent(evidence, str(schema.incumbent), config, notes).assign(label=rows["label"])
    if "weight" in rows:
        notes.append("Weights shape training only: in the metrics, every query counts alike.")
    order = _label_free_order(rows, sheet.features, has_ids)
    features = _gathered(sheet.features, sources[order], notes)
    sheet.features = features[:0]  # the input's copy may be as large as the memory
    rows = rows.drop(columns=["file", "line", "log_row"], errors="ignore").assign(input_order=np.arange(len(rows)))
    rows = with_units(rows.iloc[order].reset_index(drop=True), features, has_ids, notes)
    data = Dataset(features, rows, replace(schema, notes=tuple(notes)), outside)
    return data if sheet.counts is None else with_clicks(data, sheet.counts)


def with_units(rows: pd.DataFrame, features: Array, has_doc_ids: bool, notes: list[str]) -> pd.DataFrame:
    offsets = run_offsets(rows["query"].array)
    units = find_units(rows, features, offsets, has_doc_ids)
    if related := int(np.sum(np.bincount(units)[units] > 1)):
        notes.append(
            f"{count(related, 'query')} are related by their group, their text or shared rows, "
            f"which leaves {len(np.unique(units)):,} independent ones."
        )
    return rows.assign(unit=spread(units, offsets).astype(np.int32))


def with_clicks(data: Dataset, counts: pd.DataFrame) -> Dataset:
    """Clicks are the labels if there are no judgments, and the logged order is the incumbent if there is no other."""
    notes, rows, schema = list(data.schema.notes), data.rows.drop(columns="pair"), data.schema
    clicks = Clicks.of(counts, data.column("pair"), notes)
    if not clicks.total.any():
        raise DataError(
            "No clicked result of the log is among the candidates. Make their query and document ids alike."
        )
    if np.isnan(data.labels).all():
        rows["label"], schema = as_labels(clicks.rates), replace(schema, scale=Scale(from_clicks=True))
    else:
        notes.append("The clicks are for training, and the judgments for measuring.")
    logged = clicks.logged_order()
    if data.has_features and not data.has("incumbent") and not np.isnan(logged).all():
        rows["incumbent"], schema = logged, replace(schema, incumbent=LOGGED_ORDER)
        notes.append("The incumbent is the order in which results were shown, on average.")
        if shuffled := int(np.sum(totals(~np.isnan(logged), data.offsets) == 0)):
            notes.append(f"The log does not show that order for {count(shuffled, 'query')}, so they only train.")
    return replace(data, rows=rows, schema=replace(schema, notes=tuple(notes)), clicks=clicks)


def _one_row_a_pair(
    sheet: Sheet, judgments: Votes | None, config: DataConfig, notes: list[str]
) -> tuple[pd.DataFrame, Array, pd.DataFrame]:
    """The rows with their labels, their places in the sheet, and the judgments that match no row."""
    rows, sources = sheet.rows, np.arange(len(sheet.rows))
    if judgments is not None and "doc" not in rows:
        raise DataError(f"{config.path} has no document ids to join judgments on. Set data.columns.doc.")
    given = no_model_labels() if judgments is None else judgments.model_labels
    files = judge_files(config, [*sheet.schema.roles, *given["judge"].unique()])
    if judgments is not None or ("label" not in rows and (sheet.counts is not None or files or judge_columns(rows))):
        rows = rows.assign(label=np.nan)
    elif "label" not in rows:
        raise DataError(
            f"{rows['file'].iloc[0]} has no label column among {some(sheet.schema.roles, 10)}. Set data.columns.label, "
            "give a file of judgments as data.judgments, or for a log set data.columns.click and data.columns.position."
        )
    rows = _separate_parts(rows)
    has_ids, rows = "doc" in rows, rows if "doc" in rows else rows.assign(doc=number_docs(rows))
    given = pd.concat([model_labels_in(rows), given, read_model_labels(files, rows, config)])
    if has_ids:
        merged = collapse(rows, config, notes)
        if len(merged) < len(rows):
            if "log_row" not in rows:  # a log's features may drift, and the first ones count
                _check_copies(rows, sheet.features)
            sources = merged.index.to_numpy()
        rows = merged.reset_index(drop=True)
    rows = join_model_labels(rows, given, notes)
    if judgments is None or (len(given) and not len(judgments.rows)):
        return rows, sources, no_judgments()
    rows, outside = join_judgments(rows, judgments.rows, notes)
    return rows, sources, outside


def number_docs(rows: pd.DataFrame) -> pd.Series:
    """Where the input has no ids, a document's id is its place in its query, from 1."""
    return (rows.groupby("query", sort=False).cumcount() + 1).astype("str")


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


def join_judgments(rows: pd.DataFrame, judgments: pd.DataFrame, notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows with their labels, and the judgments of their queries that match no row."""
    given = rows.assign(query=rows.get("source_query", rows["query"]))
    match = pd.Index(pair_keys(judgments)).get_indexer(pair_keys(given))
    if (match < 0).all():
        raise no_match("the judgments", judgments, "the candidates", given)
    matched = np.zeros(len(judgments), bool)
    matched[match[match >= 0]] = True
    outside = judgments[~matched & judgments["query"].isin(rows["query"].unique())]
    notes.append(
        f"{matched.mean():.1%} of {count(len(judgments), 'judgment')} match a candidate; {len(outside):,} "
        f"more count in the ideal lists, and {(~matched).sum() - len(outside):,} are for other queries."
    )
    labels = np.where(match >= 0, judgments["label"].to_numpy()[match], np.nan)
    if "junk" in judgments:
        rows = rows.assign(junk=(match >= 0) & judgments["junk"].to_numpy()[match])
    return rows.assign(label=labels), outside.sort_values(["query", "doc"], ignore_index=True)


def hide_outside_pool(data: Dataset, depth: int) -> Dataset:
    """Keep only the labels of the incumbent's top documents, and the rest as hidden truth."""
    if data.schema.scale.is_unjudged:
        raise ConfigError("data.pool.depth hides human judgments, and this data has none.")
    pooled = incumbent_ranks(data, "data.pool.depth") < depth
    truth = data.rows.get("truth", data.rows["label"])
    rows = data.rows.assign(label=data.rows["label"].where(pooled), truth=truth)
    outside = data.outside.assign(label=np.nan, truth=data.outside["label"])
    note = f"Labels outside the incumbent's top {depth} are hidden; only the true figures use them."
    return replace(data, rows=rows, schema=replace(data.schema, notes=(*data.schema.notes, note)), outside=outside)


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


def _label_free_order(rows: pd.DataFrame, features: Array, has_ids: bool) -> Array:
    codes, distinct = pd.factorize(rows["query"])
    queries = hash_text(distinct)[codes]
    within = combine(queries, hash_text(rows["doc"]) if has_ids else hash_rows(features))
    if has_ids:
        return np.lexsort((within, queries))
    # Rows that differ in nothing but the label get an order that favours no grade and ignores the file's.
    twins = combine(within, rows["label"].fillna(-1).to_numpy().view(np.uint64))
    return np.lexsort((twins, within, queries))
