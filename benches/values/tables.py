"""Writes the scores and the misses as Markdown."""

import json
from collections.abc import Iterator

from alone import Trial
from asking import Answer, Answers
from schemas import Reading
from scores import AloneScore, SchemaScore, Share


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [heading, *rows]]
    lines.insert(1, "|---|" + "--:|" * (len(heading) - 1))
    return "\n".join(lines)


def count(share: Share) -> str:
    # Rounded down, so that a near miss does not read as the target.
    return f"{share.count} ({100 * share.count // share.among}%)" if share.among else "0"


def verdict(share: Share) -> str:
    if share.goal is None:
        return ""
    return f"{share.goal}%: {'**missed**' if share.missed else 'met'}"


def alone_table(scores: list[AloneScore]) -> str:
    heading = ["Asked alone", "Asked", "Free right", "Survived", "Target", "Constrained right"]
    rows = [
        [
            score.title,
            str(score.right.among),
            str(score.survived.among),
            count(score.survived),
            verdict(score.survived),
            count(score.right),
        ]
        for score in scores
    ]
    return table(heading, rows)


def schema_table(scores: list[SchemaScore]) -> str:
    rows = [
        [score.title, str(score.right.among), count(score.right), verdict(score.right)]
        for score in scores
    ]
    return table(["In one schema", "Asked", "Right", "Target"], rows)


def quote(answer: Answer) -> str:
    if answer.error is not None:
        return f"error `{answer.error!r}`"
    parts = [f"`{answer.text!r}`"]
    if not answer.ended:
        parts.append(f"({answer.finish_reason})")
    if answer.warnings:
        parts.append(f"with warnings `{json.dumps(answer.warnings, ensure_ascii=False)}`")
    return " ".join(parts)


def alone_miss(trial: Trial, answers: Answers) -> str:
    row = trial.constrained
    listed = f" [{', '.join(row.constraint['choice'])}]" if "choice" in row.constraint else ""
    return (
        f"- {trial.type}, {row.picture.path.name}: {row.question}{listed} Truth: {trial.truth}. "
        f"Free: {quote(answers[trial.free])}. Constrained: {quote(answers[row])}"
    )


def schema_miss(reading: Reading, answers: Answers) -> str:
    truths = ", ".join(
        f"{name} {json.dumps(reading.truth[name], ensure_ascii=False)}"
        + (f" ({reading.printed[name]})" if name in reading.printed else "")
        for name in reading.wrong_fields(answers)
    )
    row = reading.row
    return (
        f"- {row.picture.path.name}: {row.question} Truth: {truths}. Answer: {quote(answers[row])}"
    )


def misses(trials: list[Trial], readings: list[Reading], answers: Answers) -> Iterator[str]:
    wrong = [trial for trial in trials if not trial.right(answers)]
    lists = {
        "Right when free, and lost under the constraint": [
            alone_miss(trial, answers) for trial in wrong if trial.free_right(answers)
        ],
        "Wrong both ways": [
            alone_miss(trial, answers) for trial in wrong if not trial.free_right(answers)
        ],
        "Wrong fields in one schema": [
            schema_miss(reading, answers) for reading in readings if reading.wrong_fields(answers)
        ],
    }
    for title, lines in lists.items():
        if lines:
            yield "\n".join([f"### {title}", "", *lines])
