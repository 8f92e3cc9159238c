"""Builds the Cython extensions. Everything else is in pyproject.toml."""

import gc
import os
import shlex
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DRIVER = ["csrc/driver.cpp"]
CPU_RUNTIME = sorted(str(path) for path in Path("csrc").rglob("*.cpp") if str(path) not in DRIVER)
HOST_SOURCES = {"driver": DRIVER, "cpu": CPU_RUNTIME}
HEADERS = [*map(str, [*Path("csrc").rglob("*.h"), *Path("cubepack/include/cubepack").rglob("*abi.h")])]
# Loops here run over a few axes or arguments, where vector code costs more to set up than it saves.
FLAGS = ["-std=c++17", "-O3", "-fno-tree-vectorize", "-g0", "-fvisibility=hidden", "-fno-plt"]
# `cdef inline` marks the hot path, and nothing else is inlined into it.
FLAGS += ["-DCYTHON_INLINE=inline __attribute__((always_inline))", "-fno-inline-functions"]
FLAGS += ["-fno-inline-small-functions", "-fno-inline-functions-called-once"]
# CFLAGS cannot override those above, since it goes before them.
LAST_FLAGS = shlex.split(os.environ.get("CUBEPACK_BUILD_FLAGS", ""))
JOBS = os.cpu_count() or 1
gc.set_threshold(100_000)  # Cython makes many objects and little garbage

extensions = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [str(path), *HOST_SOURCES.get(path.stem, [])],
        depends=HEADERS,
        language="c++",
        include_dirs=["csrc", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"), ("CYTHON_CLINE_IN_TRACEBACK", "0")],
        extra_compile_args=FLAGS + LAST_FLAGS,
        extra_link_args=LAST_FLAGS,
        libraries=["dl", "pthread"] if path.stem in HOST_SOURCES else [],
    )
    for path in sorted(Path("cubepack/_native").glob("*/*.pyx"))
]


class BuildExtensions(build_ext):
    """Runs Cython only for a build, so that an sdist and the metadata are quick."""

    def run(self) -> None:
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            nthreads=JOBS,
            cache=os.environ.get("CYTHON_CACHE_DIR", False),
            compiler_directives={"language_level": 3, "auto_pickle": False, "cdivision": True},
        )
        by_name = {extension.name: extension for extension in translated}
        for extension in self.extensions:
            vars(extension).update(vars(by_name[extension.name]))
        super().run()


if __name__ == "__main__":  # Cython's workers may import this file
    setup(ext_modules=extensions, cmdclass={"build_ext": BuildExtensions}, options={"build_ext": {"parallel": JOBS}})
