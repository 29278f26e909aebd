"""Questions for one value, each asked freely and then under the constraints that suit it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import judge
from asking import Answers, Picture, Row
from documents import KINDS, Document
from photos import PHOTOS

Check = Callable[[str], bool]
Drawn = dict[Picture, Document]

DIGITS = "[0-9.]+"


@dataclass(frozen=True)
class Trial:
    group: str
    type: str
    truth: str
    free: Row
    free_check: Check
    constrained: Row
    check: Check

    def free_right(self, answers: Answers) -> bool:
        return self.free_check(answers[self.free].text)

    def right(self, answers: Answers) -> bool:
        answer = answers[self.constrained]
        return answer.ended and self.check(answer.text)


@dataclass(frozen=True)
class Question:
    group: str
    free: Row
    truth: str
    free_check: Check

    def under(self, name: str, constraint: dict[str, Any], check: Check) -> Trial:
        row = Row(self.free.picture, self.free.question, constraint)
        return Trial(self.group, name, self.truth, self.free, self.free_check, row, check)

    def among(self, name: str, listed: list[str], right: str) -> Trial:
        return self.under(name, {"choice": listed}, lambda text: text == right)

    def as_json(self, name: str, right: object) -> Trial:
        check = partial(judge.is_json, truth=right)
        return self.under(name, {"json_schema": {"type": name}}, check)


def one_of(group: str, row: Row, right: str, listed: Sequence[str]) -> Question:
    return Question(group, row, right, partial(judge.names_only, right=right, choices=listed))


def choices(drawn: Drawn) -> Iterator[Trial]:
    asked: list[tuple[Row, str, Sequence[str]]] = [
        (Row(Picture(photo.path), text), listed[0], listed)
        for photo in PHOTOS
        for text, listed in photo.choices.items()
    ]
    asked += [
        (Row(picture, "What type of document is this?"), document.kind, KINDS)
        for picture, document in drawn.items()
    ]
    for index, (row, right, every) in enumerate(asked):
        # The right choice takes each place in turn, so favouring a place gains nothing.
        listed = [choice for choice in every if choice != right]
        listed.insert(index % len(every), right)
        question = one_of("choices", row, right, listed)
        yield question.among("choice, lower case", listed, right)
        capitalised = [choice.capitalize() for choice in listed]
        yield question.among("choice, capitalised", capitalised, right.capitalize())


def flags(drawn: Drawn) -> Iterator[Trial]:
    asked = [
        (Row(Picture(photo.path), text), flag)
        for photo in PHOTOS
        for text, flag in photo.flags.items()
    ]
    asked += [
        (Row(picture, "Has this been paid?"), document.paid) for picture, document in drawn.items()
    ]
    for row, flag in asked:
        word = "yes" if flag else "no"
        question = one_of("flags", row, word, ["yes", "no"])
        yield question.among("choice, yes or no", ["yes", "no"], word)
        yield question.as_json("boolean", flag)


def numbers(drawn: Drawn) -> Iterator[Trial]:
    for picture, document in drawn.items():
        for name, text, number, printed in [
            ("number", "What is the total?", document.total, document.printed_total),
            ("integer", "What is the weight?", document.kilograms, document.printed_weight),
        ]:
            found = partial(judge.has_number, number=number)
            question = Question("numbers", Row(picture, text), f"{number} ({printed})", found)
            yield question.as_json(name, number)
            check = partial(judge.is_float, truth=number)
            yield question.under(f"regex `{DIGITS}`", {"regex": DIGITS}, check)


def formatted(question: Question, name: str, check: Check) -> Trial:
    return question.under(name, {"json_schema": {"type": "string", "format": name}}, check)


def dates(drawn: Drawn) -> Iterator[Trial]:
    for picture, document in drawn.items():
        truth = f"{document.date} ({document.printed_date})"
        found = partial(judge.has_date, date=document.date)
        question = Question("dates", Row(picture, "What is the date?"), truth, found)
        yield formatted(question, "date", partial(judge.is_json, truth=str(document.date)))


def times(drawn: Drawn) -> Iterator[Trial]:
    for picture, document in drawn.items():
        truth = f"{document.time} ({document.printed_time})"
        found = partial(judge.has_time, time=document.time)
        question = Question("times", Row(picture, "What is the time?"), truth, found)
        yield formatted(question, "time", partial(judge.is_json_time, truth=document.time))


GROUPS = {group.__name__: group for group in (choices, flags, numbers, dates, times)}
