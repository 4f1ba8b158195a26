"""Binning in batches, the number of workers, and devices."""

import multiprocessing
import shutil

import numpy as np
import pytest
from support import command, configure, table, train

import harness
from harness.data.snapshots import save
from harness.rankers.problem import FeatureRows
from harness.training.cell import resolve
from harness.training.executors import Job, LocalProcesses
from harness.training.runner import new_record


@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost"])
def test_batches_train_the_model_that_the_whole_matrix_does(ranker, monkeypatch):
    frame = table(80).round(1)  # so few values that each has a bin, however they are sampled
    data = harness.load(frame.assign(c=frame["c"].where(frame["a"] < 1), kind=list("xyz") * 320), categorical=["kind"])
    keys = {"ranker": {"name": ranker, "rounds": 8, "recipe": "stock"}, "split": {"folds": 1}}
    whole = train(data, **keys).scores
    monkeypatch.setattr("harness.rankers.problem._local.cache", {})
    monkeypatch.setattr("harness.rankers.problem.LARGE_VALUES", 0)
    monkeypatch.setattr("harness.rankers.problem._BATCH_VALUES", 300)
    monkeypatch.delattr(FeatureRows, "whole")
    np.testing.assert_allclose(train(data, **keys).scores, whole, atol=1e-6)


@pytest.mark.parametrize(("megabytes", "workers"), [(1, 1), (400, 1), (700, 2)])
def test_only_as_many_workers_start_as_memory_holds(megabytes, workers, tmp_path, monkeypatch):
    data, before = harness.load(table()), set(multiprocessing.active_children())
    jobs = [Job(config, new_record(resolve(config, data), data)) for config in (configure(seed=n) for n in range(3))]
    monkeypatch.setattr("harness.training.executors.available_memory", lambda: megabytes << 20)
    with LocalProcesses(cores=3).running(jobs, data, save(data, tmp_path)):
        assert len(set(multiprocessing.active_children()) - before) == workers


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="This machine may have a GPU")
def test_cuda_is_passed_on_and_refused_without_a_gpu(here, capsys):
    config = configure(ranker={"name": "xgboost", "params": {"device": "cuda"}})
    assert resolve(config, harness.load(table())).params["device"] == "cuda"
    assert command("ranker=xgboost", "+ranker.params.device=cuda") == 2
    assert "needs a GPU" in capsys.readouterr().err
