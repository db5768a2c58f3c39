"""Runs another program against a deadline, and keeps its output."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.errors import Failed, NotRun

ROOT = Path(__file__).resolve().parents[1]
# Between the interrupt, at which Python and pytest print their tracebacks, and the kill.
GRACE_SECONDS = 5.0


def run_program(command: list[str], deadline: float, log: Path, **environment: str) -> int:
    """Its exit status. Its output is added to `log`, and it and its children end at the deadline."""
    if shutil.which(command[0]) is None:
        raise NotRun(f"{command[0]} is not on the PATH")
    if time.monotonic() >= deadline:
        raise Failed("out of time")
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", **environment},
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=0,
            # A background job of a shell ignores interrupts, and its children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        return process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        raise Failed("out of time") from None
    finally:
        if process.poll() is None:
            _end(process)


def _end(process: subprocess.Popen) -> None:
    os.killpg(process.pid, signal.SIGINT)
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
