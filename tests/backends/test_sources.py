import numpy as np
import pytest

from gputree.backends.cuda.launch import Kernels
from gputree.backends.cuda.sources import KERNEL_DIRECTORY, Declaration, Source
from tests.emulator.samples import SAMPLES


@pytest.fixture
def source(tmp_path):
    def write(text, counting=False):
        (tmp_path / "step.cu").write_text(text)
        return Source(tmp_path / "step.cu", counting)

    return write


def test_the_kernels_are_found_from_a_checkout():
    assert SAMPLES.resolve().parents[2] / "kernels" == KERNEL_DIRECTORY


def test_headers_are_inlined_once_even_in_a_cycle(source, tmp_path):
    (tmp_path / "a.cuh").write_text('#pragma once\n#include "b.cuh"\nint from_a;\n')
    (tmp_path / "b.cuh").write_text('#pragma once\n#include "a.cuh"\nint from_b;\n')
    text = source('#include "a.cuh"\n#include "b.cuh"\nint own;\n').text
    assert [line for line in text.splitlines() if line and not line.startswith("#line")] == [
        "int from_b;",
        "int from_a;",
        "int own;",
    ]


def test_only_files_that_use_counting_have_two_variants(source):
    assert source("// COUNTING\n", True).options == source("// COUNTING\n", False).options
    assert "-DCOUNTING=1" in source("bool counting = COUNTING;\n", True).options


def test_signature_through_comments_qualifiers_and_launch_bounds(source):
    found = source("""
        typedef unsigned int u32;
        using Row = u32;
        // extern "C" __global__ void removed(int a) {}
        extern "C" __global__ __launch_bounds__(min(2 * (3 + 1), 4), 2) void step(
            const Row *__restrict__ rows,  // in order (sorted, stable)
            /* bytes, */ unsigned long long size, void const* cells) {}
        extern "C" __global__ void idle() {}
    """)
    assert found.kernel_names == ["step", "idle"]
    assert found.parameters("step") == [
        Declaration("rows", "unsigned int", True),
        Declaration("size", "unsigned long long", False),
        Declaration("cells", "void", True),
    ]
    assert found.parameters("idle") == []


@pytest.mark.parametrize(
    "field", ["int a, b;", "int a[2];", "int a = 1;", "long a;", "int a : 3;", "int** a;"]
)
def test_a_field_of_unknown_layout_is_refused(source, field):
    with pytest.raises(TypeError, match=r"step\.cu: "):
        source(f"struct Odd {{ {field} }};").dtype("Odd")


def test_struct_dtype_has_the_padding_of_cpp():
    outer = Kernels(SAMPLES).struct_dtype("Outer")
    assert {name: offset for name, (_, offset) in outer.fields.items()} == {
        "flag": 0, "inner": 8, "small": 24, "medium": 26, "table": 32, "count": 40,
    }  # fmt: skip
    assert (outer.itemsize, outer["small"]) == (48, np.int8)


def test_a_name_with_two_meanings_is_refused(tmp_path):
    for name, scalar in [("a", "int"), ("b", "double")]:
        text = f'struct Item {{ {scalar} x; }};\nextern "C" __global__ void step() {{}}'
        (tmp_path / f"{name}.cu").write_text(text)
    with pytest.raises(LookupError, match="2 structs named Item"):
        Kernels(tmp_path).struct_dtype("Item")
    with pytest.raises(LookupError, match="2 kernels named step"):
        Kernels(tmp_path).launch("step", 1, 1)
