"""The instruction set that is measured, and how each runtime is held to AVX2."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from processes import Failure

AVX2, AVX512_VNNI = "AVX2", "AVX-512 VNNI"
# By the kernel's flag for each, the widest first.
NAMES = {"avx512_vnni": AVX512_VNNI, "avx512f": "AVX-512", "avx_vnni": "AVX-VNNI", "avx2": AVX2}
# OpenVINO's own kernels and oneDNN's each have a limit. PyTorch prepares optimum-intel's pictures.
AVX2_VARIABLES = {
    "OV_CPU_MAX_ISA": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


@dataclass(frozen=True)
class Instructions:
    name: str
    # To AVX2, on a processor that has more.
    held: bool = False

    @property
    def variables(self) -> dict[str, str]:
        return AVX2_VARIABLES if self.held else {}

    @property
    def suffix(self) -> str:
        """For the builds, caches and results that must not mix with the processor's own."""
        return "-avx2" if self.held else ""


def about_processor(field: str) -> str:
    found = re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def native() -> Instructions:
    flags = about_processor("flags").split()
    return Instructions(next((NAMES[flag] for flag in NAMES if flag in flags), platform.machine()))


def avx2() -> Instructions:
    if "avx2" not in about_processor("flags").split():
        raise Failure("this processor has no AVX2")
    return Instructions(AVX2, held=native().name != AVX2)
