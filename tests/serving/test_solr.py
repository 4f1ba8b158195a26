"""An export in a real Solr, which `SOLR_DIR` names: the folder that holds its `server/` and `modules/`."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from scipy.special import expit
from serving.awkward import CASES, NAMES, awkward_rows, exported, trained

pytestmark = pytest.mark.skipif("SOLR_DIR" not in os.environ, reason="SOLR_DIR does not name an installed Solr")
CONFIG = """<config><luceneMatchVersion>9.0</luceneMatchVersion><schemaFactory class="ClassicIndexSchemaFactory"/>
<requestHandler name="/select" class="solr.SearchHandler"/>
<queryParser name="ltr" class="org.apache.solr.ltr.search.LTRQParserPlugin"/></config>"""
FIELDS = "".join(f'<field name="{name}" type="float" stored="true" docValues="true"/>' for name in NAMES)
SCHEMA = f"""<schema name="rows" version="1.6"><fieldType name="text" class="solr.StrField"/>
<fieldType name="float" class="solr.FloatPointField"/><field name="id" type="text" indexed="true" stored="true"/>
{FIELDS}<uniqueKey>id</uniqueKey></schema>"""


@pytest.fixture(scope="module")
def solr(tmp_path_factory):
    """Its own start script refuses to run as root, so Jetty is started directly."""
    home, installed = tmp_path_factory.mktemp("solr"), Path(os.environ["SOLR_DIR"])
    (home / "rows/conf").mkdir(parents=True)
    for name, text in {"core.properties": "", "conf/solrconfig.xml": CONFIG, "conf/schema.xml": SCHEMA}.items():
        (home / "rows" / name).write_text(text)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "jetty.port": port, "solr.jetty.host": "127.0.0.1", "host": "127.0.0.1", "solr.solr.home": home,
        "solr.install.dir": installed, "solr.modules": "ltr", "solr.log.dir": home, "java.io.tmpdir": home,
    }  # fmt: skip
    words = ["java", *(f"-D{key}={value}" for key, value in settings.items()), "-jar", "start.jar", "--module=http"]

    def call(path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        request = Request(
            f"http://127.0.0.1:{port}/solr/rows/{path}", data, {"Content-Type": "application/json"}, method=method
        )
        try:
            return json.load(build_opener(ProxyHandler({})).open(request, timeout=60))
        except HTTPError as error:
            raise OSError(error.read().decode()[:2000]) from None

    with subprocess.Popen(words, cwd=installed / "server", stdout=subprocess.DEVNULL) as process:
        try:
            for _ in range(240):
                with suppress(OSError):
                    call("select?q=*:*")
                    break
                time.sleep(0.25)
            kind = "org.apache.solr.ltr.feature.FieldValueFeature"
            features = [{"name": n, "class": kind, "params": {"field": n, "defaultValue": "NaN"}} for n in NAMES]
            call("schema/feature-store", features, "PUT")
            yield call
        finally:
            process.kill()


@pytest.mark.parametrize(("ranker", "objective"), CASES)
def test_solr_gives_the_scores_that_predict_does(solr, ranker, objective):
    scorer, data = trained(ranker, objective)
    rows, model = awkward_rows(scorer, data, may_lack=NAMES), exported(ranker, objective, "solr")
    documents = [
        {"id": str(number)}
        | {name: float(value) for name, value in zip(NAMES, row, strict=True) if not np.isnan(value)}
        for number, row in enumerate(rows)
    ]
    solr("update?commit=true", documents)
    solr("schema/model-store", model, "PUT")
    query = {"q": "*:*", "rows": len(rows), "fl": "id,score", "rq": f"{{!ltr model={model['name']} reRankDocs=1000}}"}
    found = {int(each["id"]): each["score"] for each in solr(f"select?{urlencode(query)}")["response"]["docs"]}
    scores = np.array([found[number] for number in range(len(rows))])
    np.testing.assert_allclose(
        expit(scores) if objective == "logistic" else scores, scorer.score(rows), atol=1e-5, rtol=0
    )
