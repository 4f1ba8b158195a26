"""Exports in a real SolrCloud, which `SOLR_DIR` names: the folder that holds its `server/` and `modules/`."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from serving.awkward import CASES, NAMES, awkward_rows, exported, on_matches, trained
from support import command

from harness.serving.export import export_model

pytestmark = pytest.mark.skipif("SOLR_DIR" not in os.environ, reason="SOLR_DIR does not name an installed Solr")
CONFIG = """<config><luceneMatchVersion>9.0</luceneMatchVersion><schemaFactory class="ClassicIndexSchemaFactory"/>
<updateHandler><updateLog/></updateHandler><requestHandler name="/select" class="solr.SearchHandler"/>
<queryParser name="ltr" class="org.apache.solr.ltr.search.LTRQParserPlugin"/></config>"""
SCHEMA = """<schema name="rows" version="1.6"><fieldType name="text" class="solr.StrField"/>
<fieldType name="float" class="solr.FloatPointField"/><fieldType name="long" class="solr.LongPointField"/>
<field name="id" type="text" indexed="true" stored="true"/><field name="_version_" type="long" docValues="true"/>
<dynamicField name="*" type="float" stored="true" docValues="true"/><uniqueKey>id</uniqueKey></schema>"""


class Solr:
    """One collection."""

    def __init__(self, home, port):
        self.home, self.port = home, port

    def call(self, path, body=None, method=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        address, headers = f"http://127.0.0.1:{self.port}/solr/{path}", {"Content-Type": "application/json"}
        try:
            return json.load(
                build_opener(ProxyHandler({})).open(Request(address, data, headers, method=method), timeout=90)
            )
        except HTTPError as error:
            raise OSError(error.read().decode()[:2000]) from None

    def prepare(self, names, gappy=()):
        """No models, and a feature for each field, set up as the export's notes say."""
        for model in self.models():
            self.call(f"rows/schema/model-store/{model}", method="DELETE")
        self.call("rows/schema/feature-store/_DEFAULT_", method="DELETE")
        kind, default = "org.apache.solr.ltr.feature.FieldValueFeature", {"defaultValue": "NaN"}
        features = [{"name": n, "class": kind, "params": {"field": n} | (default if n in gappy else {})} for n in names]
        self.call("rows/schema/feature-store", features, "PUT")

    def upload(self, model):
        self.call("rows/schema/model-store", model, "PUT")

    def reload(self):
        self.call("admin/collections?action=RELOAD&name=rows")

    def models(self):
        return [model["name"] for model in self.call("rows/schema/model-store")["models"]]

    def scores(self, model, names, rows):
        """A document has no field where its row has NaN."""
        documents = [
            {"id": str(number)} | {n: float(value) for n, value in zip(names, row, strict=True) if not np.isnan(value)}
            for number, row in enumerate(rows)
        ]
        self.call("rows/update", {"delete": {"query": "*:*"}})
        self.call("rows/update?commit=true", documents)
        query = {
            "q": "*:*",
            "rows": len(rows),
            "fl": "id,score",
            "rq": f"{{!ltr model={model} reRankDocs={len(rows)}}}",
        }
        found = self.call(f"rows/select?{urlencode(query)}")["response"]["docs"]
        return np.array([each["score"] for each in sorted(found, key=lambda each: int(each["id"]))])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def java(folder, *words):
    with subprocess.Popen(["java", *map(str, words)], cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def solr(tmp_path_factory):
    """Its own start script refuses to run as root, so Jetty and ZooKeeper are started directly."""
    home, installed = tmp_path_factory.mktemp("solr"), Path(os.environ["SOLR_DIR"])
    server, keeper = Solr(home, free_port()), free_port()
    (home / "conf").mkdir()
    (home / "lib/models").mkdir(parents=True)
    (home / "conf/solrconfig.xml").write_text(CONFIG)
    (home / "conf/schema.xml").write_text(SCHEMA)
    (home / "zoo.cfg").write_text(
        f"dataDir={home}/zoo\nclientPort={keeper}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\n"
    )
    settings = {
        "jetty.port": server.port, "solr.jetty.host": "127.0.0.1", "host": "127.0.0.1", "solr.solr.home": home,
        "solr.install.dir": installed, "solr.modules": "ltr", "solr.log.dir": home, "java.io.tmpdir": home,
        "zkHost": f"127.0.0.1:{keeper}", "bootstrap_confdir": home / "conf", "collection.configName": "rows",
    }  # fmt: skip
    flags = [f"-D{key}={value}" for key, value in settings.items()]
    jars = os.pathsep.join(["solr-webapp/webapp/WEB-INF/lib/*", "lib/ext/*"])
    with (
        java(installed / "server", "-cp", jars, "org.apache.zookeeper.server.ZooKeeperServerMain", home / "zoo.cfg"),
        java(installed / "server", *flags, "-jar", "start.jar", "--module=http"),
    ):
        for _ in range(240):
            with suppress(OSError):
                server.call("admin/collections?action=LIST")
                break
            time.sleep(0.25)
        server.call("admin/collections?action=CREATE&name=rows&numShards=1&collection.configName=rows")
        yield server


@pytest.mark.parametrize(("ranker", "objective"), CASES)
def test_solr_gives_the_scores_that_predict_does(solr, ranker, objective):
    (scorer, data), model = trained(ranker, objective), exported(ranker, objective, "solr")
    rows, gappy = awkward_rows(scorer, data, may_lack=["gappy"]), ["gappy"] * (ranker != "linear")
    solr.prepare(NAMES, gappy)
    solr.upload(model)
    scores = solr.scores(model["name"], NAMES, np.where((rows == 0) & ~np.isin(NAMES, gappy), np.nan, rows))
    np.testing.assert_allclose(
        expit(scores) if objective == "logistic" else scores, scorer.score(rows), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost", "linear"])
def test_an_absent_field_scores_as_zero(solr, ranker):
    scorer, data = on_matches(ranker)
    rows = awkward_rows(scorer, data, may_lack=[])
    solr.prepare(NAMES)
    solr.upload(export_model(scorer, data, "solr", "s").content)
    np.testing.assert_allclose(
        solr.scores("s", NAMES, np.where(rows == 0, np.nan, rows)), scorer.score(rows), atol=1e-5
    )


def test_a_large_model_survives_a_reload_behind_its_wrapper(solr):
    scorer, data = on_matches("lightgbm", rounds=400, leaves=31)
    export, rows = export_model(scorer, data, "solr", "large"), data.features[:300]
    assert len(export.content) > 2**20 and "lib/models/large.json" in export.notes[-1]
    solr.prepare(NAMES)
    (solr.home / "lib/models/large.json").write_bytes(export.content)
    solr.upload(export.wrapper)
    solr.reload()
    np.testing.assert_allclose(solr.scores("large", NAMES, rows), scorer.score(rows), atol=1e-4)


def test_a_model_without_a_wrapper_survives_a_reload(solr):
    exports = (export_model(*on_matches("lightgbm", rounds, 31), "solr", "s") for rounds in range(30, 0, -5))
    solr.prepare(NAMES)
    solr.upload(next(export for export in exports if export.wrapper is None).content)
    solr.reload()
    assert solr.models() == ["s"]


@pytest.mark.usefixtures("here", "shared_store")
def test_movie_searches_go_from_their_file_to_solr(solr, public):
    rows = pd.read_parquet(public / "msrd/msrd.parquet").head(3000)
    rows.to_parquet("some.parquet")
    assert command(f"data.path={public / 'msrd'}", "name=movies") == 0
    assert command("predict", "movies", "some.parquet", "out=scores.csv") == 0
    assert command("export", "movies", "format=solr", "out=model.json") == 0
    model = json.loads(Path("model.json").read_text())
    names = [feature["name"] for feature in model["features"]]
    solr.prepare(names, gappy=rows.columns[rows.isna().any()])
    shutil.copy("model.json", solr.home / "lib/models")
    solr.upload(Path("model.wrapper.json").read_bytes())
    solr.reload()
    found = solr.scores("movies", names, rows[names].astype("float32").replace(0, np.nan).to_numpy())
    np.testing.assert_allclose(found, pd.read_csv("scores.csv")["score"], atol=1e-5)
