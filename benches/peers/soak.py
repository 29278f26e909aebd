"""Sends `ocelli serve` a seeded mix of good, bad and abandoned requests from many clients.

It fails unless all of this holds. Needs Linux and Python 3.11.

- Each good answer is exactly what the request gets alone, log-probabilities included. With ocelli's
  own operators, which are the default, logits do not depend on what else is in a step. Without them
  a near tie may fall the other way, and the soak then fails.
- Each bad request gets its status and code, and at least 90% of the answers that clients leave are
  counted as cancelled.
- At each of 20 pauses, /metrics comes to show nothing running or queued. Over the pauses after the
  first fifth of the requests, memory grows by at most 1 KiB a request, and threads and open files
  by at most one in 1,000 requests.
- The server then shuts down with status 0.
"""

import argparse
import json
import random
import shlex
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path

import soak_gauges as gauges
from processes import ROOT, Failure, execute, say
from servers import Server, serving
from soak_oracle import Outcomes, Program, Questions, alone
from soak_questions import CHAT, question
from soak_visits import LEAVINGS, MOST_BODY_BYTES, SLOTS, ask, bad_requests, chat, post

PAUSES, PAUSES_IN_WARM_UP = 20, 4
SHARES = {"good": 3, "bad": 1, "abandoned": 1}
LEAST_SHARE_CANCELLED = 0.9
# So small that it is full after the warm-up. Until then it would grow as a leak does.
FEATURE_CACHE_BYTES = 2**20
# More than the server keeps the caches of.
SETTLING_REQUESTS = 20
FAULTS_SHOWN = 10


@dataclass
class Visit:
    kind: str
    # What tells how to repeat it.
    request: str
    # Returns how many answers it has left unfinished, if any.
    run: Callable[[Server], int | None]


class Plan:
    def __init__(self, seed: int, distinct: int, context: int, sees: bool) -> None:
        self.seed, self.distinct, self.context, self.sees = seed, distinct, context, sees
        self.questions: Questions = {}
        self.expected: Outcomes = {}

    def check(self, key: int, server: Server) -> None:
        if (outcome := ask(server, self.questions[key])) != self.expected[key]:
            raise Failure(f"it got\n  {outcome}\nand alone\n  {self.expected[key]}")

    def visit(self, number: int) -> Visit:
        chance = random.Random(f"{self.seed} visit {number}")
        (group,) = chance.choices(list(SHARES), list(SHARES.values()))
        if group == "good":
            key = chance.randrange(self.distinct)
            asked = question(random.Random(f"{self.seed} question {key}"), self.sees)
            self.questions[key] = asked
            request = f"{asked.route} {json.dumps(asked.body())}"
            return Visit(f"good: {asked.kind}", request, partial(self.check, key))
        if group == "bad":
            kinds = bad_requests(chance, self.context, self.sees)
            kind = chance.choice(list(kinds))
            bad = kinds[kind]()
            return Visit(f"bad: {kind}", f"{CHAT} {bad.body[:1000]!r}", bad.send)
        (kind,) = chance.choices(list(LEAVINGS), [weight for weight, _ in LEAVINGS.values()])
        leave = LEAVINGS[kind][1]
        return Visit(f"abandoned: {kind}", f"number {number}", lambda server: leave(server, chance))


class Soak:
    def __init__(self) -> None:
        self.faults: list[tuple[Visit, str]] = []
        self.readings: list[gauges.Reading] = []
        self.left_unfinished = 0
        self.cancelled = 0

    def attempt(self, server: Server, visit: Visit) -> int:
        try:
            return visit.run(server) or 0
        except (Failure, OSError, HTTPException, LookupError, TypeError, ValueError) as error:
            self.faults.append((visit, f"{type(error).__name__}: {error}"))
            return 0

    def pause(self, server: Server, done: int) -> None:
        """The same short requests come last each time, so the caches that are kept are alike."""
        gauges.wait_for_rest(server)
        for number in range(SETTLING_REQUESTS):
            status, body = post(server, CHAT, chat(f"{number}?", max_tokens=1))
            if status != 200:
                raise Failure(f"the idle server answered {status}: {body!r}")
        gauges.wait_for_rest(server)
        self.readings.append(gauges.read(server, done))
        say(f"{done} requests, {len(self.faults)} faults; {self.readings[-1].gauges}")

    def run(self, server: Server, visits: list[Visit], clients: int) -> None:
        with ThreadPoolExecutor(clients) as pool:
            for pause in range(PAUSES):
                start, end = (len(visits) * part // PAUSES for part in (pause, pause + 1))
                attempt = partial(self.attempt, server)
                self.left_unfinished += sum(pool.map(attempt, visits[start:end]))
                self.pause(server, end)
        self.cancelled = int(gauges.metrics(server).get(gauges.CANCELLED, 0))


def report(soak: Soak, visits: list[Visit], exit_status: int) -> bool:
    """Returns whether all is well."""
    for visit, fault in soak.faults[:FAULTS_SHOWN]:
        say(f"\n{visit.kind}: {visit.request}\n{fault}")
    failed = Counter(visit.kind for visit, _ in soak.faults)
    print("| | Requests | Faults |\n|---|--:|--:|")
    for kind, count in sorted(Counter(visit.kind for visit in visits).items()):
        print(f"| {kind} | {count:,} | {failed[kind]:,} |")

    checks = [not soak.faults, exit_status == 0]
    checks.append(soak.cancelled >= LEAST_SHARE_CANCELLED * soak.left_unfinished)
    warm = soak.readings[PAUSES_IN_WARM_UP - 1 :]
    print("\n| At rest | After the warm-up | Greatest | Last | Growth in 1,000 requests | Most |")
    print("|---|--:|--:|--:|--:|--:|")
    for gauge, most in gauges.MOST_GROWTH.items():
        values, growth = [reading.gauges[gauge] for reading in warm], gauges.growth(warm, gauge)
        checks.append(growth <= most)
        shown = f"{growth:,.1f}" if checks[-1] else f"**{growth:,.1f}**"
        print(
            f"| {gauge} | {values[0]:,} | {max(values):,} | {values[-1]:,} | {shown} | {most:,} |"
        )
    print(f"\nClients left at least {soak.left_unfinished:,} answers unfinished,", end=" ")
    print(f"and the server cancelled {soak.cancelled:,}. It exited with {exit_status}.")
    return all(checks)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model", help="one that sees is also sent pictures")
    add("--ocelli", type=Path, default=ROOT / "target/release/ocelli", metavar="BINARY")
    add("--ocelli-flags", default="", metavar="FLAGS", help="for `serve`, `batch` and `extract`")
    add("--requests", type=int, default=5000)
    add("--distinct", type=int, default=2000, help="good requests are drawn from this many")
    add("--clients", type=int, default=12, help=f"the server has {SLOTS} slots")
    add("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # More clients could fill the server's queue.
    if arguments.requests < PAUSES or arguments.distinct < 1 or not 1 <= arguments.clients <= 16:
        parser.error(
            f"--requests must be {PAUSES} or more, --distinct 1 or more, --clients 1 to 16"
        )
    return arguments


def main() -> None:
    arguments = parse_arguments()
    # Some of these programs run in another folder.
    model = str(path.absolute()) if (path := Path(arguments.model)).exists() else arguments.model
    program = Program(arguments.ocelli.absolute(), model, shlex.split(arguments.ocelli_flags))
    about = json.loads(execute([program.binary, "inspect", model, "--json"]).stdout)
    sees = bool(about["image_placeholder"])
    plan = Plan(arguments.seed, arguments.distinct, about["context_length"], sees)
    visits = [plan.visit(number) for number in range(arguments.requests)]

    started = time.monotonic()
    plan.expected = alone(program, plan.questions)
    different = len({repr(outcome) for outcome in plan.expected.values()})
    say(f"{len(plan.questions)} requests alone took {time.monotonic() - started:.0f} s")

    flags = ["--batch-size", SLOTS, "--max-body-bytes", MOST_BODY_BYTES]
    flags += ["--feature-cache-bytes", FEATURE_CACHE_BYTES]
    soak, started = Soak(), time.monotonic()
    with serving(program.command("serve", *flags)) as server:
        soak.run(server, visits, arguments.clients)
    print(f"{len(visits):,} requests from {arguments.clients} clients took", end=" ")
    print(
        f"{time.monotonic() - started:.0f} s. The good ones were {len(plan.questions):,}", end=" "
    )
    print(f"different requests, with {different:,} different answers.\n")
    if not report(soak, visits, server.process.returncode):
        raise Failure("the soak failed")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        raise SystemExit(str(failure)) from None
