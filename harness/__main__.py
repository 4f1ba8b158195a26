"""Sweep learning-to-rank objectives, and get a review that you can defend.

  python -m harness [KEY=VALUE ...]        one run; with no data.path, on the built-in collection
  python -m harness -m KEY=A,B ...         a sweep: one report, one MLflow parent run
  python -m harness +experiment=NAME       a saved sweep: tour, objectives, ties, unjudged, pairs, clicks, study
  python -m harness check [KEY=VALUE ...]  say what was understood of the data, and train nothing
  python -m harness evaluate QRELS RUN... [KEY=VALUE ...]   the same review for existing TREC runs
  python -m harness report NAME [judgments=FILE]            rebuild a review, with new judgments
  python -m harness predict NAME FILE [run=RUN] [out=FILE]  score rows; by default with the winner
  python -m harness export NAME [run=RUN] [out=FILE]        held-out scores, as a table or a TREC run
  python -m harness export NAME format=solr [out=FILE]      the model, for solr or opensearch, or native
  python -m harness to_label NAME [out=FILE]                the pairs worth sending to an LLM judge
  python -m harness explain NAME QUERY                      one query: both rankings, and what moved them
  python -m harness ui [port=5000]                          MLflow's UI, on 127.0.0.1

Common keys (`--cfg job` lists all):
  data.path       a file, glob or folder: LETOR, CSV, TSV, Parquet or JSON Lines; judgments or a click log
  data.layout     a file of data.* keys, as `check out=layout.yaml` writes it
  data.incumbent  production: the column or LETOR feature number with its score, or its model's file
  data.model_labels  a file or a column of labels from an LLM; `evaluate` and `report` take it too
  name            names reports/<name>/; the same name resumes or widens a sweep
  ranker          lightgbm, xgboost, linear
  objective       blend, mse, logistic, ordinal, ranknet, hinge, bpr, lambdarank, lambdaloss, yeti,
                  listnet, listmle, xendcg, softrank, approx_ndcg, rankmse, builtin
  ties            auto, skip, soft, random
  unjudged        auto, negative, exclude, downweight, impute, cautious
  pairs           auto, all, per_doc, per_query, top_k, hard
  data.without    a feature or a set to leave out; `each` tries all of them in turn
  debias          auto, ips, none: whether clicks are corrected for position
  eval.metric     the metric that decides; ndcg@10 by default
  fail_on         [worse], [may_be_worse], [not_better], or flags

Exit status: 0 done; 1 a run failed; 2 bad input or configuration; 3 something in fail_on holds.
"""

import gc
import io
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from harness.credentials import hide
from harness.errors import HarnessError
from harness.training.processes import Helper, load_ahead

COMMANDS = ("check", "evaluate", "report", "predict", "export", "to_label", "explain", "ui")
BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: list[str], owns_process: bool = False) -> int:
    if {"-h", "--help"} & set(arguments) or arguments == ["help"]:
        print(__doc__)
        return 0
    try:
        name, *rest = arguments if arguments[:1] and arguments[0] in COMMANDS else ["sweep", *arguments]
        trains = name == "sweep" and "-sc" not in rest
        if trains:
            load_ahead()
        with ExitStack() as stack:
            # MLflow takes longer to load than a review does, so it loads on another core meanwhile.
            options = {}
            if owns_process and name in ("evaluate", "report"):
                options["helper"] = stack.enter_context(closing(Helper("harness.tracking.runs")))
            elif owns_process and name in ("sweep", "check", "predict"):
                if trains and _is_fresh_install():
                    stack.enter_context(closing(Helper("harness.study.warm_up", "rehearse")))
                from harness.rankers import load_lightgbm_without_sklearn

                load_lightgbm_without_sklearn()
            from harness.cli import commands

            return int(getattr(commands, name)(rest, **options))
    except HarnessError as error:
        print(f"Error: {error}", file=sys.stderr)
    except BrokenPipeError:  # a reader such as `head` has seen enough
        return 0
    except OSError as error:
        cause = hide(str(error))
        print(f"Error: {cause}. Finished runs are kept; mend this and run the same command again.", file=sys.stderr)
    except MemoryError:
        print("Error: out of memory. Finished runs are kept; use fewer queries, features or workers.", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted. Finished runs are kept; the same command with the same name= resumes.", file=sys.stderr)
        return INTERRUPTED
    return BAD_INPUT


def _is_fresh_install() -> bool:
    """No kernel is compiled yet, in a place where numba would keep it."""
    place = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parent / "objectives")
    return not any(place.glob("*/pair_driver.*.nbi")) and (not place.exists() or os.access(place, os.W_OK))


if __name__ == "__main__":
    gc.set_threshold(50_000)  # loading the libraries makes many objects and little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on standard error, for what the encoding lacks
    status = main(sys.argv[1:], owns_process=True)
    gc.freeze()  # a last collection over every loaded library would take a second
    sys.exit(status)
