"""The real compiler accepts every kernel, and agrees with the host about every struct's layout."""

from functools import cache

import pytest

from gputree.backends.cuda.sources import KERNEL_DIRECTORY, compiler_options
from tests.emulator.samples import SAMPLES
from tests.real_cupy.nvrtc import ARCHITECTURES, NvrtcError, compile_for, supported_architectures
from tests.real_cupy.variants import variants
from tests.tools import unavailable

SHIPPED = variants(KERNEL_DIRECTORY)
# The emulator's own samples prove that what it accepts as correct is real CUDA.
SOURCES = SHIPPED | {
    f"sample:{name}": source for name, source in variants(SAMPLES).items() if name != "faulty.cu"
}


def compile_or_skip(architecture, text, options):
    if architecture not in supported_architectures():
        unavailable(f'no NVRTC for sm_{architecture}: pip install ".[nvrtc]"')
    return compile_for(architecture, text, options)


def layout_assertions(source):
    members = [parameter for kernel in source.kernel_names for parameter in source.parameters(kernel)]
    for member in members:
        if member.type in source.struct_names:
            members += source.fields(member.type)
    for struct in sorted({member.type for member in members} & set(source.struct_names)):
        dtype = source.dtype(struct)
        yield f"static_assert(sizeof({struct}) == {dtype.itemsize});"
        yield f"static_assert(alignof({struct}) == {dtype.alignment});"
        for field, (_, offset) in dtype.fields.items():
            yield f"static_assert((size_t)__INTADDR__(&(({struct}*)0)->{field}) == {offset});"


@cache
def compiled(name, architecture):
    source = SOURCES[name]
    return compile_or_skip(architecture, source.text + "\n".join(layout_assertions(source)), source.options)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", SOURCES)
def test_compiles_without_warnings(name, architecture):
    result = compiled(name, architecture)
    assert result.warnings == []
    assert sorted(result.usage) == sorted(SOURCES[name].kernel_names)


@pytest.mark.parametrize("name", SOURCES)
def test_no_kernel_spills_on_sm_90(name):
    assert {kernel: use for kernel, use in compiled(name, 90).usage.items() if use.spilled_bytes} == {}


def test_a_wrong_layout_would_not_compile():
    source = SOURCES["sample:arguments.cu"]
    (assertion,) = (line for line in layout_assertions(source) if "(Outer*)0)->medium" in line)
    with pytest.raises(NvrtcError, match="static assertion failed"):
        compile_or_skip(90, source.text + assertion.replace("== 26", "== 25"), source.options)


def test_a_spill_would_be_seen():
    text = """
    extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile double* cells) {
        double held[40];
        for (int i = 0; i < 40; i++) held[i] = cells[i];
        for (int i = 0; i < 40; i++) cells[i] = held[39 - i];
    }"""
    usage = compile_or_skip(90, text, compiler_options(False)).usage["crowded"]
    assert usage.registers <= 32
    assert usage.spilled_bytes > 0


def test_the_options_keep_multiply_and_add_apart():
    text = 'extern "C" __global__ void affine(double* x) { x[0] = x[0] * x[1] + x[2]; }'
    try:
        ours, default = (
            compile_or_skip(90, text, options).sass("affine") for options in (compiler_options(False), ())
        )
    except FileNotFoundError as error:
        unavailable(str(error))
    assert "DFMA" in default
    assert "DFMA" not in ours


@pytest.mark.parametrize("name", ["histogram.cu", "histogram.cu:counting"])
def test_histograms_use_native_shared_atomics_and_wide_loads(name):
    try:
        code = compiled(name, 90).sass("histogram")
    except FileNotFoundError as error:
        unavailable(str(error))
    assert "LDG.E.128" in code
    assert "ATOMS.ADD" in code or "ATOMS.POPC.INC" in code
    assert "CAS" not in code
