from gputree.backends.cuda.sources import KERNEL_DIRECTORY, source_text
from tests.emulator.samples import SAMPLES


def test_the_kernels_are_found_from_a_checkout():
    assert SAMPLES.resolve().parents[2] / "kernels" == KERNEL_DIRECTORY


def test_headers_are_inlined_once_by_any_path_and_even_in_a_cycle(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.h").write_text('#pragma once\n#include "inner/b.h"\nint from_a;\n')
    (tmp_path / "inner" / "b.h").write_text('#pragma once\n#include "../a.h"\nint from_b;\n')
    (tmp_path / "step.cu").write_text('#include "a.h"\n#include "inner/b.h"\nint own;\n')
    lines = source_text(tmp_path / "step.cu").splitlines()
    assert [line for line in lines if line and not line.startswith("#line")] == [
        "int from_b;",
        "int from_a;",
        "int own;",
    ]
