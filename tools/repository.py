"""Where the tools' outputs live."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
PICTURES = ROOT / "tests" / "pictures"
FIXTURES = ROOT / "tests" / "fixtures"
REFERENCES = ROOT / "tests" / "references"
