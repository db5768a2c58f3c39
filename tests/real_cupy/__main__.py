"""Print each shipped kernel's registers, spills and shared memory, or one kernel's machine code."""

import argparse

from gputree.backends.cuda.sources import KERNEL_DIRECTORY, OPTIONS
from tests.real_cupy.nvrtc import compile_for
from tests.real_cupy.variants import kernel_names, variants


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.real_cupy", description=__doc__)
    parser.add_argument("--architecture", type=int, default=90, help="90, the default, is sm_90")
    parser.add_argument("--sass", metavar="KERNEL")
    request = parser.parse_args()
    sources = variants(KERNEL_DIRECTORY / "cuda")
    if request.sass:
        sources = {name: source for name, source in sources.items() if request.sass in kernel_names(source)}
        if not sources:
            parser.error(f"there is no kernel named {request.sass}")
    for name, source in sources.items():
        compiled = compile_for(request.architecture, source, OPTIONS)
        print(name, *compiled.warnings, sep="\n")
        if request.sass:
            print(compiled.sass(request.sass))
            continue
        for kernel, usage in sorted(compiled.usage.items()):
            print(
                f"  {kernel:32} {usage.registers:3} registers {usage.spilled_bytes:5} B spilled "
                f"{usage.stack_bytes:5} B stack {usage.shared_bytes:6} B shared"
            )


if __name__ == "__main__":
    main()
