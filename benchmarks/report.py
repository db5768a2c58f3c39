"""A run's results, written as JSON, Markdown and plots."""

import json
from datetime import date
from importlib.util import find_spec
from pathlib import Path

from benchmarks.machine import describe_machine
from benchmarks.markdown import render

REHEARSAL = "**A rehearsal on an emulated GPU.** It shows that the code runs; its times are left out."


def new_report(title: str, command: str, rows: int | None) -> dict:
    machine = describe_machine()
    notes = [REHEARSAL] if machine["emulated"] else []
    today = date.today().isoformat()
    return {
        "title": title,
        "command": command,
        "date": today,
        "rows": rows,
        "machine": machine,
        "notes": notes,
    }


def write_report(report: dict, stem: Path) -> str:
    """Write the files that begin with `stem`, and return the Markdown."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    if report["machine"]["emulated"]:
        report = _without_times(report)
    if "study" in report and find_spec("matplotlib"):
        from benchmarks.plots import draw

        report = {**report, "plots": draw(report["study"], stem)}
    text = render(report)
    Path(f"{stem}.json").write_text(json.dumps(report, indent=1) + "\n")
    Path(f"{stem}.md").write_text(text, encoding="utf-8")
    return text


def failures(report: dict) -> list[dict]:
    results = (result for part in report.values() if isinstance(part, list) for result in part)
    return [result for result in results if isinstance(result, dict) and result.get("status") == "failed"]


def _without_times(part):
    if isinstance(part, list):
        return [_without_times(item) for item in part]
    if not isinstance(part, dict):
        return part
    verdict = ("value", "detail", "met") if "bound" in part else ()
    return {k: _without_times(v) for k, v in part.items() if not k.endswith("_seconds") and k not in verdict}
