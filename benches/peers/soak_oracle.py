"""What each of the soak's good requests gets when it is alone."""

import json
import tempfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from processes import Failure, execute
from servers import Server, serving
from soak_questions import EXTRACT, EXTRACTED, Json, Question
from soak_replies import Outcome, of_batch, of_extraction
from soak_visits import ask

Questions = dict[int, Question]
Outcomes = dict[int, Outcome]


@dataclass
class Program:
    binary: Path
    model: str
    flags: list[str]

    def command(self, verb: str, *arguments: object) -> list[object]:
        return [self.binary, verb, self.model, *arguments, *self.flags]


def read_rows(file: Path) -> list[Json]:
    try:
        return [json.loads(line) for line in file.read_bytes().splitlines()]
    except json.JSONDecodeError as error:
        raise Failure(f"the command line wrote a line that is not JSON: {error.doc}") from error


def by_batch(program: Program, questions: Questions, folder: Path) -> Outcomes:
    source, output = folder / "rows.jsonl", folder / "answers.jsonl"
    rows = [row for question in questions.values() for row in question.rows()]
    source.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    execute(program.command("batch", "--input", source, "--output", output, "--batch-size", 1))
    results = (row["result"] for row in read_rows(output))
    return {key: of_batch(list(islice(results, it.choices))) for key, it in questions.items()}


def by_extract(program: Program, questions: Questions, folder: Path) -> Outcomes:
    schema, pictures, output = folder / "schema.json", folder / "pictures", folder / "values.jsonl"
    schema.write_text(json.dumps(EXTRACTED))
    pictures.mkdir()
    for key, question in questions.items():
        (pictures / f"{key}.png").write_bytes(question.picture or b"")
    execute(program.command("extract", pictures, "--json-schema", schema, "--output", output))
    return {int(Path(row["source"]).stem): of_extraction(row) for row in read_rows(output)}


def by_idle_server(server: Server, questions: Questions) -> Outcomes:
    return {key: ask(server, question) for key, question in questions.items()}


def alone(program: Program, questions: Questions) -> Outcomes:
    """The command line cannot extract from a text, so a server of their own answers those."""
    extractions = {key: it for key, it in questions.items() if it.route == EXTRACT}
    chats = {key: it for key, it in questions.items() if key not in extractions}
    with tempfile.TemporaryDirectory() as folder:
        outcomes = by_batch(program, chats, Path(folder))
        if any(question.picture for question in extractions.values()):
            return outcomes | by_extract(program, extractions, Path(folder))
    with serving(program.command("serve")) as server:
        return outcomes | by_idle_server(server, extractions)
