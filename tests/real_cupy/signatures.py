"""Reading the real CuPy's signatures. Its compiled functions give theirs only in their docstrings."""

import inspect
import operator
import re


def real_parameters(path):
    """The names of the parameters of `cupy.<path>`. None if it cannot be called."""
    import cupy

    target = operator.attrgetter(path)(cupy)
    if not callable(target):
        return None
    name = path.rpartition(".")[2]
    # Where there are two, Cython wrote the first and the authors the second.
    documented = re.findall(rf"(?m)^(?:\w+\.)?{name}\((.*)\)(?: ->.*)?$", inspect.getdoc(target) or "")
    if documented and not inspect.isfunction(target):
        declarations = re.sub(r"\(.*?\)", "", documented[-1]).split(",")
        names = [re.split("[=:]", text)[0].split()[-1] for text in declarations if text]
    else:
        names = list(inspect.signature(target).parameters)
    return [name for name in names if name not in ("self", "*", "/")]


def out_of_memory_sizes(*sizes):
    import cupy

    return cupy.cuda.memory.OutOfMemoryError(*sizes).__reduce__()[1]
