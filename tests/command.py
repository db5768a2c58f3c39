"""The `gputree` command, run by a test."""

import csv
import io
from dataclasses import dataclass

from gputree.cli.app import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def predictions(self):
        return [row["prediction"] for row in self.rows]


class Command:
    """Runs gputree in this process. An argument string is split at spaces; further ones are taken whole."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, line, *more):
        status = main([*line.split(), *map(str, more)])
        return Result(status, *self.capsys.readouterr())

    def ok(self, line, *more):
        result = self.run(line, *more)
        assert result.status == 0, result.err
        return result

    def fit(self, line, *more):
        """Fit to the column y without a score, and save the model as m."""
        return self.ok(f"fit --target y --out m --score none {line}", *more)

    def error(self, line, *more):
        """The message of a run that must fail with one line."""
        result = self.run(line, *more)
        assert result.status != 0
        (message,) = result.err.splitlines()
        assert message.startswith("gputree: error: ")
        return message.removeprefix("gputree: error: ")
