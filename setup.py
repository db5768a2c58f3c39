"""Builds kernels/cpu/ into the module gputree.backends.cpu._native. All else is in pyproject.toml.

Where that fails, the install goes on without the module and leaves the cause for `gputree info`. In a
checkout, a failure with a working compiler is a fault in our C++, and stops the build.
"""

import hashlib
import os
import re
import runpy
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import BaseError, CCompilerError

ROOT = Path(__file__).resolve().parent
KERNELS = runpy.run_path(str(ROOT / "gputree" / "backends" / "kernels.py"))
SOURCES = [path.relative_to(ROOT) for path in KERNELS["cpu_sources"]()]
INCLUDE = re.compile(rb'^\s*#\s*include\s+"(.+?)"', re.MULTILINE)
# What a machine needs, and none of our own code.
PROBE = """#include <Python.h>
#include <optional>
#include <thread>
void probe() { std::optional<std::thread> thread(std::in_place, [] {}); thread->join(); }
"""
# Python's own flags would make signed overflow wrap, which slows loops and blinds the sanitizer.
UNWANTED_FLAGS = {"-fwrapv", "-fno-strict-overflow"}


def flags_for(compiler_type):
    """To compile and to link. A fused or reordered operation would round differently from NumPy."""
    if compiler_type == "msvc":
        return ["/std:c++17", "/O2", "/EHsc", "/bigobj", "/utf-8", "/fp:precise"], []
    defaults = ["-std=c++17", "-O3", "-g0", "-DNDEBUG", "-pthread", "-fvisibility=hidden"]
    if sys.platform == "darwin":
        defaults.append("-mmacosx-version-min=10.14")  # the first with all of C++17
    exact = ["-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
    return [*defaults, *shlex.split(os.environ.get("CXXFLAGS", "")), *exact], ["-pthread", "-fno-fast-math"]


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def with_headers(path, texts):
    """Adds to `texts` the file, and those of ours that it includes at any depth."""
    if path not in texts and path.is_file():
        texts[path] = path.read_bytes()
        for name in INCLUDE.findall(texts[path]):
            with_headers((path.parent / name.decode()).resolve(), texts)
    return texts


class BuildAfresh(build_py):
    def run(self):
        # Files that an earlier build left, and that are gone since, would be installed too.
        shutil.rmtree(Path(self.build_lib, "gputree"), ignore_errors=True)
        super().run()


class BuildNative(build_ext):
    def run(self):
        # `inplace` is hidden while the module is built.
        self.in_checkout = self.inplace or self.editable_mode
        super().run()

    def build_extension(self, extension):
        module = Path(self.get_ext_fullpath(extension.name))
        package = Path(*extension.name.split(".")[:-1]) if self.in_checkout else module.parent
        failure = package / "not_built.txt"
        module.parent.mkdir(parents=True, exist_ok=True)
        for earlier in (module, package / module.name, failure):
            earlier.unlink(missing_ok=True)
        self.configure(extension)
        compiler_works = False
        try:
            self.link([self.compile(self.generate("probe.cpp", PROBE))], self.objects / "probe.bin", [])
            compiler_works = True
            self.build_module(extension, module)
        except (BaseError, CCompilerError, OSError) as error:
            if compiler_works and self.in_checkout:
                raise SystemExit(f"kernels/cpu/ does not compile: {error}") from None
            cause = (
                "Compiling it failed" if compiler_works else "No C++17 compiler with Python's headers worked"
            )
            failure.write_text(f"{cause} when gputree was installed; pip install -v shows why.\n", "utf-8")
            self.warn(f"{cause}, so gputree will use NumPy: {error}")

    def configure(self, extension):
        """Objects outlive pip's temporary folder, in one folder for each compiler and set of flags."""
        self.compile_flags, self.link_flags = flags_for(self.compiler.compiler_type)
        commands = [getattr(self.compiler, name, None) or [] for name in ("compiler_so", "compiler_so_cxx")]
        for command in commands:
            command[:] = [word for word in command if word not in UNWANTED_FLAGS]
        toolchain = digest(commands, self.compile_flags, sys.version, pybind11.__version__)
        self.objects = Path("build", "objects", toolchain)
        self.objects.mkdir(parents=True, exist_ok=True)

    def build_module(self, extension, module):
        text = f'extern const char SOURCE_DIGEST[] = "{KERNELS["cpu_digest"]()}";\n'
        sources = [*map(Path, extension.sources), self.generate("digest.cpp", text)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(self.compile, sources))
        self.link(objects, module, self.get_export_symbols(extension), self.get_libraries(extension))

    def generate(self, name, text):
        (self.objects / name).write_text(text)
        return self.objects / name

    def compile(self, source):
        """The object file, compiled again only if the source or one of its headers has changed."""
        (target,) = map(Path, self.compiler.object_filenames([str(source)], output_dir=str(self.objects)))
        stamp, wanted = target.with_suffix(".digest"), digest(*with_headers(source.resolve(), {}).values())
        if not (target.exists() and stamp.exists() and stamp.read_text() == wanted):
            stamp.unlink(missing_ok=True)
            self.compiler.compile(
                [str(source)],
                output_dir=str(self.objects),
                include_dirs=[pybind11.get_include()],
                extra_postargs=self.compile_flags,
            )
            stamp.write_text(wanted)
        return str(target)

    def link(self, objects, target, exported, libraries=()):
        target.unlink(missing_ok=True)
        self.compiler.link_shared_object(
            objects,
            str(target),
            libraries=list(libraries),
            export_symbols=exported,
            extra_postargs=self.link_flags,
            build_temp=str(self.objects),
            target_lang="c++",
        )


setup(
    cmdclass={"build_ext": BuildNative, "build_py": BuildAfresh},
    ext_modules=[
        Extension(
            "gputree.backends.cpu._native",
            sources=[path.as_posix() for path in SOURCES if path.suffix == ".cpp"],
            language="c++",
            optional=True,
        )
    ],
)
