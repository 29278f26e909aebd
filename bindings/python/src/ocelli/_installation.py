"""Where the library and the engines are."""

import os
from pathlib import Path


def library_path() -> Path:
    """The file in OCELLI_LIBRARY, or else the package's own."""
    return Path(os.environ.get("OCELLI_LIBRARY") or Path(__file__).with_name("libocelli.so"))


def engine_options() -> dict[str, str]:
    """The load options that point to the engines' wheels."""
    return {}
