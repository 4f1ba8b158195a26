"""From the address that `ui` prints to the right run, in a real browser."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from support import QUICK, command, runs_of, summary_of, table

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
LEAK = "<b>x</b> [y](z) *w* $5 @me a@b.co http://127.0.0.1/p www.x :smile: ~~s~~ #1 _u_"


@contextmanager
def ui():
    """Yields the address that it prints, once that answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [sys.executable, "-m", "harness", "ui", f"port={port}"]
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        address = next(line for line in process.stdout if line.startswith(b"http")).decode().strip()
        threading.Thread(target=process.stdout.read, daemon=True).start()  # a full pipe would stall its log
        deadline = time.monotonic() + 120
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        yield address
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


@pytest.mark.skipif(not CHROMIUM, reason="No Chromium is on the PATH")
def test_the_printed_address_leads_to_the_winner_and_the_review(here, monkeypatch):
    monkeypatch.setattr("harness.report.figures.names", lambda _: [])
    frame = table(80).assign(incumbent=lambda rows: rows["c"], **{LEAK: lambda rows: rows["label"]})
    frame.assign(label=frame["label"].where(frame["c"] > -0.5)).to_csv("data.csv", index=False)
    grid = (*QUICK, "split.folds=3", "data.features=[a,b],[a,b,'*x*']")
    assert command("hydra/launcher=basic", "name=s", "data.path=data.csv", *grid) == 0
    winner = runs_of("s")[summary_of("s")["verdict"]["winner"]]
    leaky = next(run for run in runs_of("s").values() if run["leaks"])

    with ui() as address, sync_playwright() as playwright:
        window = playwright.chromium.launch(executable_path=CHROMIUM).new_context(
            viewport={"width": 1900, "height": 1000}
        )
        window.route(lambda url: not url.startswith(("http://127.0.0.1:", "blob:")), lambda route: route.abort())
        page = window.new_page()
        page.goto(address)
        top = page.locator("[role=row][row-index='0']")
        expect(top.filter(has_text=winner["name"])).to_be_visible(timeout=60_000)
        expect(top.filter(has_text=str(winner["metrics"]["ndcg@10:estimated"])[:8])).to_contain_text("winner")

        page.locator(f"[role=row] a[href*='{leaky['mlflow_run_id']}']").click()
        expect(page.get_by_text("The label shows through").first).to_contain_text(LEAK, timeout=30_000)
        expect(page.get_by_role("listitem").filter(has_text="leakage (high)")).to_contain_text(LEAK)

        def follow(page, link):
            with window.expect_page() as opened:
                page.get_by_role("link", name=link).click()
            return opened.value

        sweep = follow(page, "See the decision")
        assert winner["mlflow_run_id"] in sweep.get_by_role("link", name="Open the winner").get_attribute("href")
        review = follow(sweep, "Read the review").frame_locator("iframe")
        expect(review.get_by_text("Review of s").first).to_be_visible(timeout=30_000)
