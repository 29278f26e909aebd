"""Types so bounded that a model with random weights fills them in, and soon."""

from typing import Literal

from pydantic import BaseModel


class Weather(BaseModel):
    """Looks up the weather."""

    city: Literal["Oslo", "Zürich"]
    hourly: bool


class Alarm(BaseModel):
    """Sets the alarm."""

    day: Literal["today", "tomorrow"]


class Trip(BaseModel):
    """Its schema has `$defs`, `anyOf` and `default`."""

    weather: Weather
    alarm: Alarm | None = None
