"""What other tools write gives the same result as a plain file, or a message that names the cause."""

import json
import os
from pathlib import Path

import ir_measures
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from support import as_letor, command, finish, runs_of, start, summary_of, table

import harness
from harness.metrics.metric import Metric

pytestmark = pytest.mark.usefixtures("here", "shared_store")
FRAME = table(20, 6)
QRELS, RUN = FRAME[["query", "doc", "label"]].astype({"label": int}), FRAME[["query", "doc"]].assign(score=FRAME["b"])
RANKED = RUN.assign(rank=RUN.groupby("query")["score"].rank(ascending=False).astype(int))


def assert_same(found, frame=FRAME, **keys):
    pd.testing.assert_frame_equal(found.to_frame(), harness.load(frame, **keys).to_frame())


def nested(frame, column):
    return json.dumps(
        {q: dict(zip(rows["doc"], rows[column].tolist(), strict=True)) for q, rows in frame.groupby("query")}
    )


def figure(qrels=QRELS, run=RUN, **settings):
    return harness.compare(qrels, {"run": run}, settings).summary.runs[0].metrics["ndcg@10"]


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst", "zip"])
def test_compressed_files(ending):
    FRAME.to_csv(f"data.csv.{ending}", index=False)
    assert_same(harness.load(f"data.csv.{ending}"))
    Path(f"broken.csv.{ending}").write_bytes(Path(f"data.csv.{ending}").read_bytes()[3:])
    with pytest.raises(harness.DataError, match="cannot be read"):
        harness.load(f"broken.csv.{ending}")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named(encoding):
    frame = FRAME.assign(query=FRAME["query"] + "é")
    frame.to_csv("data.csv", index=False, encoding=encoding)
    assert_same(harness.load("data.csv", encoding=encoding), frame)
    with pytest.raises(harness.DataError, match=r"data\.encoding"):
        harness.load("data.csv")


def test_a_workbook_with_a_title_and_a_sheet_of_notes():
    frame = FRAME.assign(doc=FRAME["doc"].str.replace("d", "00"))
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"How to rate": ["From 0 to 3."]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Ratings", index=False, startrow=2)
    assert_same(harness.load("data.xlsx"), frame)
    with pd.ExcelWriter("two.xlsx") as book:
        for name in ("May", "June"):
            frame.to_excel(book, sheet_name=name, index=False)
    with pytest.raises(harness.DataError, match="May, June"):
        harness.load("two.xlsx")


def test_a_point_beside_decimal_commas_is_asked_about_however_late_it_comes():
    frame = table(100).assign(sales=["950"] * 1199 + ["1.200"])
    frame.to_csv("data.csv", sep=";", decimal=",", index=False)
    with pytest.raises(harness.DataError, match=r"'1\.200' in column 'sales'"):
        harness.load("data.csv")


@pytest.mark.parametrize("dense_rows", [0, 1, 2])
def test_spark_vectors(dense_rows):
    values = FRAME[["a", "b", "c"]].clip(lower=0).to_numpy()
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": list(row)}
        if number % 2 < dense_rows
        else {"type": 0, "size": 3, "indices": list(np.flatnonzero(row)), "values": list(row[row > 0])}
        for number, row in enumerate(values)
    ]
    pyarrow.parquet.write_table(pa.table(QRELS).append_column("x", pa.array(vectors)), "data.parquet")
    assert_same(harness.load("data.parquet"), QRELS.join(pd.DataFrame(values).add_prefix("x.")))


def test_a_list_column_that_starts_with_a_null():
    values = FRAME[["a", "b"]].mask(pd.Series(FRAME.index == 0), axis=0)
    QRELS.assign(x=[None, *values.to_numpy()[1:].tolist()]).to_parquet("data.parquet")
    assert_same(harness.load("data.parquet"), QRELS.join(values.set_axis(["x.0", "x.1"], axis=1)))


@pytest.mark.parametrize(
    ("folder", "path"),
    [("split={}/shop=a%2Fb", "set"), ("split={}", "set/*/*.parquet"), ("{}.parquet", "set"), ("{}", "set/*")],
)
def test_spark_folders_keep_their_split(folder, path):
    frame = FRAME.assign(fold=np.where(FRAME.index < 90, "train", "test"))
    for part, rows in frame.groupby("fold"):
        (place := Path("set", folder.format(part))).mkdir(parents=True)
        for number, some in enumerate((rows[:0], rows[:12], rows[12:])):
            some.drop(columns="fold").to_parquet(place / f"part-0000{number}.snappy.parquet", index=False)
        for name in ("_SUCCESS", ".part-00001.snappy.parquet.crc", "part-00009.snappy.parquet"):
            (place / name).touch()
    assert_same(harness.load(path), frame)
    if "shop" in folder:
        assert set(harness.load(path, columns={"segment": "shop"}).column("segment")) == {"a/b"}


def test_pyterriers_comments_name_the_documents_and_files_beside_the_data_are_said_to_be_unused():
    Path("set").mkdir()
    Path("set/data.txt").write_text(as_letor(FRAME).replace("#docid = ", "# docno="))
    Path("set/data.txt.weight").write_text("1\n" * len(FRAME))
    data = harness.load("set")
    assert set(data.docs) == set(FRAME["doc"]) and any("data.txt.weight" in note for note in data.schema.notes)


RUN_FORMS = {
    "marco.tsv": lambda name: RANKED[["query", "doc", "rank"]].to_csv(name, sep="\t", header=False, index=False),
    "scores.tsv": lambda name: RUN.to_csv(name, sep="\t", header=False, index=False),
    "countdown.tsv": lambda name: (
        RANKED.sort_values("rank")
        .eval("rank = 7 - rank")
        .drop(columns="score")
        .to_csv(name, sep="\t", header=False, index=False)
    ),
    "ranx.json": lambda name: Path(name).write_text(nested(RUN, "score")),
    "rows.json": lambda name: RUN.to_json(name, orient="records", indent=1),
    "ranks.csv": lambda name: RANKED.drop(columns="score").to_csv(name, sep=";", index=False),
    "run.parquet": RUN.to_parquet,
    "run.xlsx": lambda name: RUN.to_excel(name, index=False),
    "tagged.run": lambda name: Path(name).write_text("".join(f"{q} Q0 {d} 1 {s} my run\n" for q, d, s in RUN.values)),
}


@pytest.mark.parametrize("name", RUN_FORMS)
def test_runs(name):
    RUN_FORMS[name](name)
    assert figure(run=name) == pytest.approx(figure())


def test_judgments_and_the_column_names_of_pyterrier_and_ir_measures():
    Path("ranx.json").write_text(nested(QRELS, "label"))
    QRELS.set_axis(["query-id", "corpus-id", "score"], axis=1).to_csv("beir.tsv", sep="\t", index=False)
    Path("quepid.csv").write_text(
        QRELS.to_csv(index=False, header=["query", "docid", "rating"]).replace("q3,", "wok\nq3,", 1)
    )
    assert [figure(name) for name in ("ranx.json", "beir.tsv", "quepid.csv")] == [pytest.approx(figure())] * 3
    assert any("'wok'" in note for note in harness.compare("quepid.csv", {"run": RUN}).summary.data.notes)
    assert figure(json.loads(nested(QRELS, "label")), json.loads(nested(RUN, "score"))) == pytest.approx(figure())
    terrier = RANKED.rename(columns={"query": "qid", "doc": "docno"}).assign(docid=RUN.index, query="words")
    assert figure(QRELS.set_axis(["qid", "docno", "label"], axis=1), terrier) == figure()
    measures = QRELS.set_axis(["query_id", "doc_id", "relevance"], axis=1).assign(iteration="0")
    assert figure(measures, RUN.set_axis(["query_id", "doc_id", "score"], axis=1)) == figure()


@pytest.mark.parametrize(
    ("qrels", "run"),
    [("q1 0 report 7 0\n", ""), ("", "q1 Q0 user guide 3 0.1 t\n"), ("", "q1 Q0 part 7 3 0.1 t\n")],
)
def test_an_id_with_a_space_is_refused_by_its_line(qrels, run):
    Path("qrels").write_text("q1 0 a 1\nq1 0 b 0\n" + qrels)
    Path("run").write_text("q1 Q0 a 1 2 t\nq1 Q0 b 2 1 t\n" + run)
    with pytest.raises(harness.DataError, match="line 3: too many fields"):
        figure("qrels", "run")


def test_a_query_that_retrieves_itself_is_said_and_can_be_dropped():
    run = pd.concat([RUN, RUN.drop_duplicates("query").assign(doc=lambda rows: rows["query"], score=9)])
    assert "data.self_matches=drop" in harness.compare(QRELS, {"run": run}).summary.cautions[0]
    assert figure(run=run) < figure(run=run, **{"data.self_matches": "drop"}) == figure()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("nDCG@10", "ndcg@10"), ("ndcg_cut_10", "ndcg@10"), ("map_cut.100", "map@100"), ("P_5", "precision@5"),
        ("recip_rank", "mrr"), ("AP(rel=2)", "map(rel=2)"), ("nDCG(dcg='log2', cutoff=5)", "ndcg(dcg=log2)@5"),
    ],
)  # fmt: skip
def test_spellings_of_metrics(typed, meant):
    assert str(Metric.parse(typed)) == meant == str(Metric.parse(meant))
    with pytest.raises(harness.ConfigError, match="takes no rel=2"):
        Metric.parse("nDCG(rel=2)@10")


def test_one_review_holds_what_trec_deep_learning_reports(public):
    names = ["nDCG@10", "AP(rel=2)", "RR(rel=2)", "P(rel=2)@10", "Success(rel=3)@5", "R(rel=2)@10", "AP"]
    qrels, run = public / "dl19/human.qrels.gz", sorted((public / "dl19/runs").iterdir())[0]
    keys = "eval.preset=trec", "eval.metric=AP(rel=2)", f"eval.metrics=[{','.join(names)}]"
    assert command("evaluate", qrels, run, "name=dl", *keys) == 0
    (found,) = runs_of("dl").values()
    inputs = ir_measures.read_trec_qrels(str(qrels)), ir_measures.read_trec_run(str(run))
    for measure, value in ir_measures.calc_aggregate(list(map(ir_measures.parse_measure, names)), *inputs).items():
        assert found["metrics"][str(Metric.parse(str(measure)))] == pytest.approx(value, abs=1e-6), measure


def test_a_long_temporary_folder_and_a_folder_as_mlflows_store(here):
    (long := here / ("x" * 120)).mkdir()
    FRAME.to_csv("data.csv", index=False)
    environment = os.environ | {"TMPDIR": str(long), "MLFLOW_TRACKING_URI": "./mlruns"}
    finish(start("data.path=data.csv", "ranker=linear", "name=s", env=environment))
    assert Path("mlruns/mlflow.db").is_file() and summary_of("s")["mlflow_run_id"]


def test_only_quepids_layout_may_have_a_row_of_one_cell():
    Path("data.csv").write_text(FRAME[["query", "label", "a"]].to_csv(index=False) + "q3\n")
    with pytest.raises(harness.DataError, match="line 122: 1 cells"):
        harness.load("data.csv")
