"""Builds the one C extension. The rest of the metadata is in pyproject.toml."""

from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError


class BuildWithoutMsvc(build_ext):
    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            raise PlatformError(
                "MSVC cannot build shapeguard, whose C needs 128-bit integers and vector types. "
                "Use MinGW or its clang: pip install . "
                '--config-settings="--build-option=build_ext --compiler=mingw32". '
                "shapeguard has been run on Linux, and only compiled for Windows and macOS."
            )
        super().build_extensions()


def sources(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("csrc").rglob(pattern))


setup(
    cmdclass={"build_ext": BuildWithoutMsvc},
    ext_modules=[
        Extension(
            "shapeguard._C",
            sources=sources("*.c"),
            depends=sources("*.h"),
            include_dirs=["csrc", numpy.get_include()],
            define_macros=[
                ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
                ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
            ],
            extra_compile_args=[
                "-std=c11",
                "-fvisibility=hidden",
                "-ffp-contract=off",  # a fused multiply-add rounds unlike Python's floats
                "-O2",  # -O3 vectorises loops over a few axes, which slows them
            ],
        )
    ],
)
