"""Counts the right answers, and holds the counts against the targets."""

from collections.abc import Iterator
from dataclasses import dataclass

from alone import Trial
from asking import Answers
from schemas import DRAWN, REAL, Reading

ENDED = "ended with `stop`"
# In percent. A group's types count together, as one miss in a single type can be over 5%.
SURVIVAL_GOALS = {"choices": 95, "flags": 95, "numbers": 95, "dates": 95}
SCHEMA_GOALS = {
    DRAWN: {"date": 95, "total": 95, ENDED: 100},
    REAL: {"date": 75, ENDED: 100},
}


@dataclass(frozen=True)
class Share:
    count: int
    among: int
    goal: int | None = None

    @property
    def missed(self) -> bool:
        # A share of nothing shows nothing, so it meets no goal.
        return self.goal is not None and (
            not self.among or 100 * self.count < self.goal * self.among
        )


@dataclass(frozen=True)
class AloneScore:
    title: str
    survived: Share
    right: Share


@dataclass(frozen=True)
class SchemaScore:
    title: str
    right: Share


def alone_scores(trials: list[Trial], answers: Answers) -> Iterator[AloneScore]:
    def score(title: str, some: list[Trial], goal: int | None) -> AloneScore:
        free_right = [trial for trial in some if trial.free_right(answers)]
        survived = Share(sum(trial.right(answers) for trial in free_right), len(free_right), goal)
        right = Share(sum(trial.right(answers) for trial in some), len(some))
        return AloneScore(title, survived, right)

    for group in dict.fromkeys(trial.group for trial in trials):
        members = [trial for trial in trials if trial.group == group]
        types = dict.fromkeys(trial.type for trial in members)
        if len(types) > 1:
            for name in types:
                yield score(name, [trial for trial in members if trial.type == name], None)
        yield score(f"**All {group}**", members, SURVIVAL_GOALS.get(group))


def schema_scores(readings: list[Reading], answers: Answers) -> Iterator[SchemaScore]:
    for source, goals in SCHEMA_GOALS.items():
        some = [reading for reading in readings if reading.source == source]
        if not some:
            continue
        wrong = [reading.wrong_fields(answers) for reading in some]
        marks = {name: [name not in names for names in wrong] for name in some[0].truth}
        for name, every in list(marks.items()):
            # Always writing null, or never, would get half of a nullable field right.
            absent = [
                mark for mark, one in zip(every, some, strict=True) if one.truth[name] is None
            ]
            if absent:
                marks[f"{name}, where absent"] = absent
        marks[ENDED] = [answers[reading.row].ended for reading in some]
        for name, every in marks.items():
            yield SchemaScore(f"{source}: {name}", Share(sum(every), len(every), goals.get(name)))
