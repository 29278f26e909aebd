"""Says whether an answer is right. It knows the truth, so it only has to look for it."""

import calendar
import datetime
import json
import re
from collections.abc import Sequence


def names_only(text: str, right: str, choices: Sequence[str]) -> bool:
    def named(choice: str) -> bool:
        # The endings are for "bricks" and "wooden".
        return re.search(rf"\b{re.escape(choice)}(s|en)?\b", text, re.IGNORECASE) is not None

    return [choice for choice in choices if named(choice)] == [right]


def has_number(text: str, number: float) -> bool:
    """With either decimal mark and any grouping, but not as a part of a longer number."""
    whole, cents = f"{number:,.2f}".split(".")
    for groups, mark in [("[, ]?", r"\."), ("[. ]?", ",")]:
        # Two decimals at most: "585,500" reads as thousands, and not as 585.50.
        fraction = f"({mark}00?)?" if cents == "00" else mark + re.sub("0$", "0?", cents)
        spelling = whole.replace(",", groups) + fraction
        if re.search(rf"(?<!\d)(?<!\d[.,]){spelling}(?![.,]?\d)", text):
            return True
    return False


def has_date(text: str, date: datetime.date) -> bool:
    day = rf"0?{date.day}(st|nd|rd|th)?"
    name = f"({calendar.month_name[date.month]}|{calendar.month_abbr[date.month]})"
    month = f"({name}|0?{date.month})"
    year = f"({date.year}|{date.year % 100:02})"
    orders = [
        (str(date.year), month, day),
        (day, month, year),
        # In digits, 03/04 would be taken for another day.
        (month if date.day > 12 else name, day, year),
    ]
    spellings = "|".join("([-/., ]+| of )".join(order) for order in orders)
    return re.search(rf"\b({spellings})(?!\d)", text, re.IGNORECASE) is not None


def has_time(text: str, time: datetime.time) -> bool:
    clock = r"\b(\d\d?):(\d\d)(?::(\d\d))?(?: ?([ap])\.?m\b)?"
    for hours, minutes, seconds, half in re.findall(clock, text.lower()):
        hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
        if (hour, int(minutes), int(seconds or 0)) == (time.hour, time.minute, time.second):
            return True
    return False


def equal(value: object, truth: object) -> bool:
    # To Python, True is 1.
    return value == truth and isinstance(value, bool) == isinstance(truth, bool)


def is_json(text: str, truth: object) -> bool:
    try:
        return equal(json.loads(text), truth)
    except ValueError:
        return False


def is_float(text: str, truth: float) -> bool:
    try:
        return float(text) == truth
    except ValueError:
        return False


def is_json_time(text: str, truth: datetime.time) -> bool:
    """No document prints a zone, so a time that has one is wrong."""
    try:
        return datetime.time.fromisoformat(json.loads(text)) == truth
    except (TypeError, ValueError):
        return False


def same_name(value: object, truth: object) -> bool:
    """Without case, spaces or punctuation."""

    def letters(name: object) -> str:
        return re.sub(r"[\W_]", "", str(name)).casefold()

    return letters(value) == letters(truth)
