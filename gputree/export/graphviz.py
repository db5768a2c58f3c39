"""The tree in Graphviz's DOT language."""

from gputree.export.captions import INK, LINE, MUTED, Captions, Style
from gputree.export.conditions import walk
from gputree.model.record import Record
from gputree.model.tree import LEAF

# Graphviz refuses a quoted string of over 16,384 bytes.
LINE_LENGTH = 1000


def export_graphviz(
    record: Record,
    style: Style,
    *,
    max_depth: int | None = None,
    leaves_parallel: bool = False,
    rotate: bool = False,
    fontname: str = "helvetica",
) -> str:
    """Splits deeper than `max_depth` are folded into dashed boxes."""
    captions, parents = Captions(record, style), record.tree.parents()
    last_depth = None if max_depth is None else max_depth + 1
    font = f"fontname={_quote(fontname)}"
    lines = [
        "digraph Tree {",
        f"graph [ordering=out, rankdir={'LR' if rotate else 'TB'}];",
        f'node [shape=box, color="{LINE}", fontcolor="{INK}", fontsize=11, {font}];',
        f'edge [color="{LINE}", fontcolor="{MUTED}", fontsize=10, arrowhead=none, {font}];',
    ]
    ends = []
    for branch in walk(record, last_depth):
        leaf = record.tree.children_left[branch.node] == LEAF
        folded = branch.depth == last_depth and not leaf
        caption = captions.caption(branch, folded)
        looks = "filled" + ",rounded" * style.rounded + ",dashed" * bool(folded)
        label = _quote(caption.title, *caption.details)
        lines.append(f'{branch.node} [label={label}, style="{looks}", fillcolor="{caption.fill}"];')
        if branch.depth:
            lines.append(f'{parents[branch.node]} -> {branch.node} [label=" {captions.answer(branch)} "];')
        if leaf or folded:
            ends.append(str(branch.node))
    if leaves_parallel:
        lines.append(f"{{rank=same; {'; '.join(ends)}}}")
    return "\n".join([*lines, "}\n"])


def _quote(*lines: str) -> str:
    # Graphviz reads character entities even in plain strings.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line[:LINE_LENGTH].translate(escapes) for line in lines) + '"'
