"""Whole documents, each read in one answer under the schema that Pydantic writes."""

import datetime
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

import judge
from asking import Answers, Picture, Row
from documents import Document, Kind

DRAWN = "drawn documents"
REAL = "real receipts"
NAMES = ("vendor", "company")


# No docstrings or settings: they would go into the schemas, which are to be the plainest.
class BusinessDocument(BaseModel):
    kind: Kind
    vendor: str
    date: datetime.date
    total: float
    paid: bool
    order_number: int | None


class Receipt(BaseModel):
    company: str
    date: datetime.date
    total: float


@dataclass(frozen=True)
class Reading:
    source: str
    row: Row
    truth: dict[str, object]
    printed: dict[str, str] = field(default_factory=dict)

    def wrong_fields(self, answers: Answers) -> list[str]:
        answer = answers[self.row]
        try:
            values = json.loads(answer.text) if answer.ended else {}
        except ValueError:
            values = {}

        def right(name: str) -> bool:
            same = judge.same_name if name in NAMES else judge.equal
            return name in values and same(values[name], self.truth[name])

        return [name for name in self.truth if not right(name)]


def drawn_readings(drawn: dict[Picture, Document]) -> Iterator[Reading]:
    constraint = {"json_schema": BusinessDocument.model_json_schema()}
    for picture, document in drawn.items():
        truth = BusinessDocument.model_validate(document, from_attributes=True)
        printed = {"date": document.printed_date, "total": document.printed_total}
        row = Row(picture, "Read this document.", constraint)
        yield Reading(DRAWN, row, truth.model_dump(mode="json"), printed)


def real_readings(folder: Path) -> Iterator[Reading]:
    constraint = {"json_schema": Receipt.model_json_schema()}
    for line in (folder / "labels.jsonl").read_bytes().splitlines():
        label = json.loads(line)
        row = Row(Picture(folder / label["source"], 640), "Read this receipt.", constraint)
        yield Reading(REAL, row, Receipt.model_validate(label["value"]).model_dump(mode="json"))
