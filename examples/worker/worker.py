"""python3 worker.py SPOOL: a standing worker that renders the pages of one order after another."""
import json
import os
import signal
import sys
import time
from pathlib import Path


class Revoked(Exception):
    pass


def report(run, state, **more):
    draft = run / "report.new"
    draft.write_text(json.dumps({"digest": run.name, "pid": os.getpid(), "state": state, **more}))
    draft.replace(run / "report.json")


def render(run, order):
    total = order["task"]["pages"]
    for page in range(1, total + 1):
        time.sleep(0.05)  # one page's work
        if revoked:
            raise Revoked
        Path(order["workspace"], f"page-{page}.txt").write_text(f"Page {page} of {order['id']}\n")
        report(run, "running", progress={"done": page, "total": total})
    return {"pages": total}


def serve(run):
    global revoked
    (run / "claimed").mkdir()  # Of several workers on one spool, only one succeeds.
    order = json.loads((run / "order.json").read_text(encoding="utf-8"))
    report(run, "accepted")
    while not (run / "adopted").exists():
        run.stat()  # Raises once the order is withdrawn.
        time.sleep(0.02)
    revoked = False  # A signal that came before the adoption was for the last order.
    try:
        report(run, "done", result=render(run, order))
    except Exception as error:
        report(run, "failed", message=repr(error))


def on_sigterm(*_):
    """SIGTERM ends the order in hand. An idle worker exits."""
    global revoked
    if not busy:
        sys.exit()
    revoked = True


busy = revoked = False
signal.signal(signal.SIGTERM, on_sigterm)
while True:
    for run in Path(sys.argv[1]).glob("[0-9a-f]*"):
        if (run / "claimed").exists():
            continue
        try:
            busy = True
            serve(run)
        except (FileExistsError, FileNotFoundError):
            pass  # Another worker has the order, or it was withdrawn.
        finally:
            busy = False
    time.sleep(0.05)
