"""gputree show"""

from typing import Annotated

import typer

import gputree
from gputree.cli import report
from gputree.cli.features import Feature
from gputree.cli.flags import ModelFile
from gputree.cli.messages import listed
from gputree.cli.notation import as_flags
from gputree.export.wording import column_names, counted, printable

# A model keeps the categories only of the columns that it splits on.
NO_VALUES = {"category": "no split uses it"}


def show(
    model_file: ModelFile,
    *,
    max_depth: Annotated[int, typer.Option(metavar="N", min=1, help="Levels of the tree to print.")] = 5,
    whole: Annotated[bool, typer.Option("--all", help="Print every level.")] = False,
) -> None:
    """Describe a saved model: its columns, its importances and the tree."""
    model = gputree.load(model_file)
    record = model._record()
    task = "regression" if record.classes is None else "classification"
    facts = [("criterion", record.criterion)]
    facts += [("classes", listed([str(label) for label in labels])) for labels in record.classes or ()]
    if flags := as_flags(record.notation):
        facts.append(("read with", flags))
    features = [
        Feature(
            name,
            column.kind,
            remark=listed(column.categories, 5) or NO_VALUES.get(column.kind, ""),
            ordered=column.ordered,
        )
        for name, column in zip(column_names(record), record.columns, strict=True)
    ]
    print(
        f"{printable(str(model_file))}: a {task} tree of {report.describe_size(model)}, "
        f"fitted on {counted(record.tree.n_node_samples[0], 'row')}\n{report.aligned(facts)}",
        f"Columns\n{report.aligned(report.column_rows(features))}",
        report.describe_importances(model),
        report.describe_tree(model, None if whole else max_depth),
        sep="\n\n",
    )
