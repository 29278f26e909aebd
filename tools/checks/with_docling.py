"""Draws a PDF, and has docling convert it with Granite-Docling through `ocelli serve`.

The document must have the heading, the paragraphs and the table's cells that were drawn, in order.
Needs tools/requirements/frameworks.txt and `cargo build`.
"""

import sys
import tempfile
from pathlib import Path

from docling.datamodel.base_models import InputFormat
from docling.datamodel.pipeline_options import VlmConvertOptions, VlmPipelineOptions
from docling.datamodel.vlm_engine_options import ApiVlmEngineOptions
from docling.document_converter import DocumentConverter, PdfFormatOption
from docling.pipeline.vlm_pipeline import VlmPipeline
from reportlab.lib.pagesizes import A5
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from tools.checks.server import serving

MODEL = "ibm-granite/granite-docling-258M"

HEADING = "Harbour Timber in October"
PARAGRAPHS = [
    "The yard sold more oak than in any month before. Most of it went to a café in Zürich, "
    "which is laying a new floor.",
    "Orders that arrive after the 18th will be delivered in November.",
]
CELLS = [
    ["Item", "Count", "Amount"],
    ["Oak boards", "40", "1,864.00"],
    ["Floor tiles", "112", "978.08"],
]


def draw(pdf: Path) -> None:
    styles = getSampleStyleSheet()
    heading = Paragraph(HEADING, styles["Heading1"])
    paragraphs = [Paragraph(text, styles["BodyText"]) for text in PARAGRAPHS]
    table = Table(CELLS, style=[("GRID", (0, 0), (-1, -1), 0.5, "black")], spaceBefore=18)
    SimpleDocTemplate(str(pdf), pagesize=A5).build([heading, *paragraphs, table])


def converter(url: str) -> DocumentConverter:
    # docling gives up on a page after 60 seconds, which a small or busy CPU can need.
    engine = ApiVlmEngineOptions(url=f"{url}/chat/completions", timeout=600)
    options = VlmPipelineOptions(
        vlm_options=VlmConvertOptions.from_preset("granite_docling", engine_options=engine),
        enable_remote_services=True,
    )
    pdf = PdfFormatOption(pipeline_cls=VlmPipeline, pipeline_options=options)
    return DocumentConverter(format_options={InputFormat.PDF: pdf})


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, serving(MODEL) as url:
        pdf = Path(folder, "report.pdf")
        draw(pdf)
        document = converter(url).convert(pdf).document
    print(document.export_to_markdown())

    texts = [(item.label.value, item.text) for item in document.texts]
    tables = [[[cell.text for cell in row] for row in table.data.grid] for table in document.tables]
    drawn = [("section_header", HEADING), *(("text", text) for text in PARAGRAPHS)]
    if (texts, tables) != (drawn, [CELLS]):
        print(f"WRONG: it read {texts} and {tables}")
        return 1
    print("right")
    return 0


if __name__ == "__main__":
    sys.exit(main())
