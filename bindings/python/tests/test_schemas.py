"""Types as schemas, and answers as values."""

import datetime
import enum
import json
import pickle
import uuid
from dataclasses import InitVar, dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Optional, TypedDict

import pydantic
import pytest

import ocelli
from support import EXACT, FIXTURES, RECEIPT, VISION_MODEL, command

DIGITS = "12345678901234567890.10"


class Kind(enum.Enum):
    INVOICE = "invoice"
    RECEIPT = "receipt"


@dataclass
class Line:
    price: Decimal
    count: int = 1


@dataclass
class Bill:
    kind: Kind
    currency: Literal["EUR", "USD"]
    day: datetime.date
    time: datetime.time
    sent: datetime.datetime
    lines: list[Line]
    rate: float
    phone: Optional[str]  # noqa: UP045
    paid: bool = False


class BillModel(pydantic.BaseModel, strict=True):
    kind: Kind
    currency: Literal["EUR", "USD"]
    day: datetime.date
    time: datetime.time
    sent: datetime.datetime
    lines: list[Line]
    rate: float
    phone: str | None
    paid: bool = False


BILL = (
    '{"kind": "receipt", "currency": "EUR", "day": "2024-10-18", "time": "14:30:00+02:00", '
    '"sent": "2024-10-18T14:30:05.5Z", "lines": [{"price": ' + DIGITS + '}], "rate": 0.1, '
    '"phone": null}'
)


@dataclass
class Tree:
    children: list["Tree"]


class Point(TypedDict):
    x: int


@dataclass
class Shop:
    name: Annotated[str, {"maxLength": 5}]
    open: bool


class Rate(enum.Enum):
    LOW = Decimal("0.07")
    DAY = datetime.date(2024, 3, 5)
    PAIR = (1, True)


@dataclass
class Scaled:
    size: int
    factor: InitVar[int]

    def __post_init__(self, factor: int) -> None:
        assert factor > 0
        self.size *= factor


def is_allowed(schema: Any, text: str) -> bool:
    sampler = ocelli.Sampler(
        ocelli.Vocabulary([bytes([it]) for it in range(256)], []), schema=schema
    )
    try:
        for byte in text.encode():
            sampler.accept(byte)
    except ocelli.InvalidArgumentError:
        return False
    return sampler.state != "partial"


@pytest.mark.parametrize("kind", [Bill, BillModel])
def test_json_becomes_the_type(kind: Any) -> None:
    assert is_allowed(kind, BILL)
    for old, new in [("receipt", "bill"), ("EUR", "CHF"), ("10-18", "13-18"), (DIGITS, '"1"')]:
        assert not is_allowed(kind, BILL.replace(old, new))
    bill = ocelli.parse(kind, BILL)
    assert type(bill) is kind
    assert vars(bill) == {
        "kind": Kind.RECEIPT,
        "currency": "EUR",
        "day": datetime.date(2024, 10, 18),
        "time": datetime.time(14, 30, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        "sent": datetime.datetime(2024, 10, 18, 14, 30, 5, 500_000, datetime.timezone.utc),
        "lines": [Line(Decimal(DIGITS))],
        "rate": 0.1,
        "phone": None,
        "paid": False,
    }
    assert (str(bill.lines[0].price), type(bill.rate)) == (DIGITS, float)
    # The pipeline leaves a time that is printed without a zone so.
    local = ocelli.parse(kind, BILL.replace(".5Z", "").replace("+02:00", ""))
    assert (local.time, local.sent.time()) == (datetime.time(14, 30), datetime.time(14, 30, 5))


@pytest.mark.parametrize(
    ("hint", "text", "value"),
    [
        (Tree, '{"children": [{"children": []}]}', Tree([Tree([])])),
        (list[Line | Point], '[{"x": 1}, {"price": 2}]', [{"x": 1}, Line(Decimal(2))]),
        (tuple[int, str], '[1, "a"]', (1, "a")),
        (tuple[int, ...], "[1, 2]", (1, 2)),
        (set[Kind], '["invoice"]', {Kind.INVOICE}),
        (dict[str, Any], '{"a": [1.5]}', {"a": [1.5]}),
        (list[int | bool | float], "[true, 1, 1.5]", [True, 1, 1.5]),
        (uuid.UUID, f'"{uuid.UUID(int=1)}"', uuid.UUID(int=1)),
        (list[Annotated[int, pydantic.Field(gt=0)]], "[1]", [1]),
        ({"type": "number"}, "1.5", 1.5),
        (datetime.datetime | datetime.date, '"2024-03-05"', datetime.date(2024, 3, 5)),
        (datetime.time | str, '"1234"', "1234"),
        (datetime.date | str, '"20240305"', "20240305"),
        (datetime.date | str, '"2024-03-05"', datetime.date(2024, 3, 5)),
        (uuid.UUID | str, f'"{"1" * 32}"', "1" * 32),
        (list[Rate], '[0.07, "2024-03-05", [1, true]]', list(Rate)),
        (Scaled, '{"size": 2, "factor": 3}', Scaled(6, 1)),
    ],
)
def test_other_types(hint: Any, text: str, value: Any) -> None:
    assert is_allowed(hint, text) and not is_allowed(hint, "[null]")
    assert repr(ocelli.parse(hint, text)) == repr(value)


def test_descriptions_and_bounds_reach_the_schema() -> None:
    @dataclass
    class Total:
        due: Annotated[Decimal, "How much is due?", {"maximum": 99}]
        tax: float = field(default=0, metadata={"description": "VAT"})

    class Price(pydantic.BaseModel):
        amount: Decimal = pydantic.Field(ge=Decimal("0.10"), decimal_places=2, max_digits=4)

    assert ocelli.json_schema(Total) == {
        "type": "object",
        "properties": {
            "due": {"type": "number", "description": "How much is due?", "maximum": 99},
            "tax": {"type": "number", "description": "VAT"},
        },
        "required": ["due"],
        "additionalProperties": False,
    }
    amounts = {"99.99": True, "0.1": True, "100": False, "0.09": False, "1.234": False}
    assert {it: is_allowed(Price, f'{{"amount": {it}}}') for it in amounts} == amounts


def test_a_type_without_a_schema_is_named() -> None:
    @dataclass
    class Wave:
        phase: complex

    with pytest.raises(ocelli.InvalidConstraintError, match="Wave.phase"):
        ocelli.json_schema(Wave)


def test_a_type_that_cannot_be_made_is_refused_first() -> None:
    @dataclass(init=False)
    class Odd:
        x: int

        def __init__(self, y: int) -> None: ...

    for hint, words in ((Odd, "cannot be made"), (set[Line], "hashed"), (set[list[int]], "hashed")):
        with pytest.raises(ocelli.InvalidConstraintError, match=words):
            ocelli.json_schema(hint)


def test_an_assert_refuses_a_value() -> None:
    text = '{"size": 2, "factor": 0}'
    with pytest.raises(ocelli.InvalidAnswerError):
        ocelli.parse(Scaled, text)
    either: Any = Scaled | dict[str, int]
    assert ocelli.parse(either, text) == {"size": 2, "factor": 0}


def test_pydantic_reads_an_answer_as_json() -> None:
    class Mixed(pydantic.BaseModel):
        day: datetime.date | str
        extra: Any
        sums: dict[str, tuple[int, Decimal | None]]
        either: Decimal | str

    text = '{"day": "2024-03-05", "extra": [1.5], "sums": {"a": [1, %s]}, "either": %s}'
    short = text % ("2.5", "2.5")
    assert ocelli.parse(Mixed, short) == Mixed.model_validate_json(short)
    value = ocelli.parse(Mixed, text % (DIGITS, "2.5"))
    assert (value.day, str(value.sums["a"][1])) == (datetime.date(2024, 3, 5), DIGITS)
    long = ocelli.parse(Mixed, text % (DIGITS, DIGITS))
    assert long.either == long.sums["a"][1] == Decimal(DIGITS)
    assert type(value.extra[0]) is type(long.extra[0]) is float


def test_an_alias_path_needs_the_fields_name() -> None:
    class Deep(pydantic.BaseModel):
        size: int = pydantic.Field(0, validation_alias=pydantic.AliasPath("x", "y"))

    class Named(Deep, populate_by_name=True):
        pass

    with pytest.raises(ocelli.InvalidConstraintError, match="populate_by_name"):
        ocelli.json_schema(Deep)
    assert is_allowed(Named, '{"size": 3}') and ocelli.parse(Named, '{"size": 3}').size == 3


def test_notes_hold_beside_a_pydantic_model() -> None:
    class Payer(pydantic.BaseModel):
        name: str

    @dataclass
    class Debt:
        payer: Payer
        due: Annotated[float, "due", {"maximum": 999}]
        parts: list[Annotated[int, {"minimum": 1}]]
        payee: Annotated[str, "To whom"] | None
        tax: float = field(default=0, metadata={"description": "VAT"})

    _, due, parts, payee, tax = ocelli.json_schema(Debt)["properties"].values()
    assert (due["description"], due["maximum"], tax["description"]) == ("due", 999, "VAT")
    assert parts["items"] == {"type": "integer", "minimum": 1}
    assert payee["anyOf"][0] == {"type": "string", "description": "To whom"}
    payers: Any = Annotated[list[Payer], {"maxItems": 2}]
    assert ocelli.json_schema(payers)["maxItems"] == 2


def test_a_generated_value_keeps_its_digits(llama: ocelli.Model) -> None:
    exact: Any = Annotated[Decimal, {"const": Decimal(DIGITS[:-1])}]
    assert llama.generate("Sum?", schema=exact).value == Decimal(DIGITS)
    assert llama.generate("Sum?", json_schema={"const": [1]}).value == [1]


def test_an_answer_without_a_value_says_why(llama: ocelli.Model) -> None:
    class Never(pydantic.BaseModel):
        x: Literal[1]

        @pydantic.model_validator(mode="after")
        def refuse(self) -> Any:
            raise ValueError("the sums differ")

    with pytest.raises(ocelli.InvalidAnswerError, match="the sums differ"):
        _ = llama.generate("Hm?", schema=Never).value
    with pytest.raises(ocelli.InvalidAnswerError, match="'length'"):
        _ = llama.generate("Hm?", schema=Bill, max_new_tokens=2).value
    with pytest.raises(ocelli.InvalidArgumentError, match="no schema"):
        _ = llama.generate("Hm?", max_new_tokens=1).value


def test_an_extraction_is_the_commands_row(vision: ocelli.Model, tmp_path: Path) -> None:
    schema = tmp_path / "schema.json"
    schema.write_text(json.dumps(ocelli.json_schema(Shop)))
    flags = ("--json-schema", schema, "--prompt", "Look.", *EXACT)
    row = command("extract", VISION_MODEL, RECEIPT, *flags)
    del row["produced_by"]

    extraction = vision.extract(Shop, RECEIPT, prompt="Look.")
    assert extraction.to_dict() == row
    assert extraction.value == Shop(**row["value"])
    assert extraction.fields == {at: ocelli.Field(**each) for at, each in row["fields"].items()}
    assert pickle.loads(pickle.dumps(extraction)).value == extraction.value
    messages = [{"role": "user", "content": [RECEIPT, "Look."]}]
    assert vision.extract(schema.read_text(), messages).value == row["value"]

    scan = FIXTURES / "pdfs" / "scan-one-page.pdf"
    row = command("extract", VISION_MODEL, scan, "--each-page", *flags)
    del row["produced_by"]
    assert vision.extract(Shop, ocelli.Image(scan).page(0), prompt="Look.").to_dict() == row

    damaged = tmp_path / "damaged.png"
    damaged.write_bytes(b"no picture")
    with pytest.raises(ocelli.OcelliError) as raised:
        vision.extract(Shop, damaged)
    assert raised.value.to_dict() == command("extract", VISION_MODEL, damaged, *flags)["error"]
