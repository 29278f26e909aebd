"""PDFs against the same pages as pictures, and the memory that many pages take."""

import json
import os
import subprocess
from pathlib import Path

import pypdfium2
from reportlab.lib.pagesizes import A5
from reportlab.pdfgen.canvas import Canvas

from documents import Document, make_documents
from measure import ROOT
from schemas import BusinessDocument

PAGES = 3
DPI = 200
# A longer file itself takes a little more.
FLAT = 1.1


def write_digital(path: Path, documents: list[Document]) -> None:
    canvas = Canvas(str(path), A5)
    for document in documents:
        lines = [
            document.kind.upper(),
            document.vendor,
            f"Date: {document.printed_date}",
            *([f"Order number: {document.order_number}"] if document.order_number else []),
            f"Total: {document.printed_total}",
            f"Status: {'PAID' if document.paid else 'UNPAID'}",
        ]
        canvas.setFont("Helvetica", 26)
        for index, line in enumerate(lines):
            canvas.drawString(40, 520 - 70 * index, line)
        canvas.showPage()
    canvas.save()


def compare_with_pictures(command: list[str], out: Path) -> int:
    """PDFium draws the pictures, and the scan is made of them. Returns how many PDFs differ."""
    digital, scanned, schema = out / "digital.pdf", out / "scanned.pdf", out / "pdf.schema.json"
    schema.write_text(json.dumps(BusinessDocument.model_json_schema()))
    write_digital(digital, make_documents(0)[:PAGES])
    pictures, canvas = [], Canvas(str(scanned), A5)
    for index, page in enumerate(pypdfium2.PdfDocument(digital)):
        pictures.append(out / f"page-{index}.png")
        page.render(scale=DPI / 72).to_pil().save(pictures[-1])
        canvas.drawImage(str(pictures[-1]), 0, 0, *A5)
        canvas.showPage()
    canvas.save()

    def values(*inputs: Path) -> list[object]:
        flags = ["--json-schema", str(schema), "--max-image-tokens", "64", "--each-page"]
        done = subprocess.run([*command, *flags, *inputs], check=True, stdout=subprocess.PIPE)
        rows = map(json.loads, done.stdout.splitlines())
        return [value for row in rows for value in row["value"].values()]

    expected, missed = values(*pictures), 0
    for pdf in (scanned, digital):
        same = sum(one == other for one, other in zip(values(pdf), expected, strict=True))
        print(f"{pdf.name}: {same} of {len(expected)} values are those of the pictures.")
        missed += same < len(expected)
    return missed


def memory_of_many_pages(command: list[str], out: Path) -> int:
    """On a tiny model, beside which any page that was kept would show."""
    schema, peaks = out / "flag.schema.json", []
    schema.write_text('{"properties": {"paid": {"type": "boolean"}}, "required": ["paid"]}')
    for pages in (20, 200):
        documents = [document for seed in range(pages) for document in make_documents(seed)[:1]]
        write_digital(path := out / f"{pages}.pdf", documents)
        inputs = [ROOT / "tests/fixtures/idefics3", path, "--json-schema", schema, "--each-page"]
        process = subprocess.Popen([*command, *map(str, inputs)], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"ocelli extract failed on {pages} pages")
        peaks.append(usage.ru_maxrss / 1024)
        print(f"{pages} pages: {peaks[-1]:.0f} MiB at most.")
    return peaks[1] > FLAT * peaks[0]
