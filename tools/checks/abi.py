"""Compares the shared library and the header with the baselines in abi/, with abidiff.

abidiff makes little of Rust's debug information. So the library gives only its symbols and SONAME,
and the types come from a C probe that is generated from the header.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from tools.repository import ROOT

HEADER = (ROOT / "include/ocelli.h").read_text()
ABI = re.findall(r"#define OCELLI_ABI_VERSION (\d+)", HEADER)[0]
BASELINES = ROOT / "abi" / ABI
SONAME = f"libocelli.so.{ABI}"

# Each is a pattern in the header, and what replaces its first match.
HEADER_BREAKS = {
    "a changed parameter": (r"\bint64_t value\)", "int32_t value)"),
    "an added parameter": (r"ocelli_version\(void\)", "ocelli_version(int)"),
    "a lost const": (r"ocelli_cancel_trigger\(const ", "ocelli_cancel_trigger("),
    "another handle": (r"ocelli_model_free\(struct \w+", "ocelli_model_free(struct ocelli_batch"),
    "a changed result": (r"uint32_t ocelli_version_number", "uint64_t ocelli_version_number"),
    "a changed callback": (r"uint64_t done", "double done"),
    "a removed function": (r"OCELLI_API void ocelli_batch_free.*", ""),
    "an inserted field": (r"size_t cached_tokens;", r"size_t more; \g<0>"),
    "a removed field": (r"double decode_ms;", ""),
    "a changed field": (r"double load_ms;", "int64_t load_ms;"),
    "swapped fields": (r"(?s)(double load_ms;)(.*)(double vision_ms;)", r"\3\2\1"),
    "a changed enum value": (r"OCELLI_ERROR_IO = 13", "OCELLI_ERROR_IO = 130"),
    "a removed enum value": (r"OCELLI_PIXELS_GREY = 7,", ""),
    "a narrowed enum": (r"typedef uint32_t ocelli_role", "typedef uint8_t ocelli_role"),
    "a changed macro": (r"OCELLI_NUL_TERMINATED SIZE_MAX", "OCELLI_NUL_TERMINATED 0"),
}
HEADER_ADDITIONS = {
    "a function": (r"OCELLI_API void ocelli_batch_free", r"void ocelli_more(void); \g<0>"),
    "an enum value": (r"OCELLI_ROLE_USER = 2,", r"\g<0> OCELLI_ROLE_MORE = 99,"),
    "a last field": (r"\} ocelli_usage;", r"size_t more; \g<0>"),
    "a macro": (r"#define OCELLI_H\n", r"\g<0>#define OCELLI_MORE 1\n"),
    "a release": (r"OCELLI_VERSION_MINOR \d+", "OCELLI_VERSION_MINOR 99"),
}


def run(work: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=work, check=True, stdout=subprocess.PIPE, text=True).stdout


def without_comments(header: str) -> str:
    return re.sub(r"//[^\n]*|/\*.*?\*/", "", header, flags=re.DOTALL)


def functions(header: str) -> list[str]:
    return re.findall(r"\b(ocelli_\w+)\(", without_comments(header))


def without_additions(header: str) -> str:
    """Drops new enum values and the fields that follow the known ones in a struct with a size.

    abidiff's own rules for these also hide breaks in the same type.
    """
    baseline = ElementTree.parse(BASELINES / "types.abi")
    known = {value.get("name") for value in baseline.iter("enumerator")}
    code = without_comments(header)
    code = re.sub(r"(OCELLI_\w+) = \d+,", lambda line: line[0] if line[1] in known else "", code)
    # An enum that is wholly new has just lost all its values.
    code = re.sub(r"(enum (\w+)\n[^{};]*\{)\s*\}", r"\1 new_\2 }", code)
    for struct in baseline.iter("class-decl"):
        fields = [field.get("name") for field in struct.iter("var-decl")]
        if fields[:1] == ["size"]:
            pattern = rf"(struct {struct.get('name')} \{{[^}}]*\b{fields[-1]};)[^}}]*"
            code = re.sub(pattern, r"\1", code)
    return code


def describe(work: Path, library: str | Path) -> str:
    portable = ["architecture", "comp-dir-path", "corpus-path", "elf-needed", "show-locs"]
    flags = [f"--no-{what}" for what in portable]
    return run(work, "abidw", *flags, "--type-id-style", "hash", library)


def describe_symbols(work: Path, library: Path) -> str:
    run(work, "strip", "-o", "stripped.so", library)
    return describe(work, "stripped.so")


def describe_types(work: Path, header: str) -> str:
    code = without_comments(header)
    (work / "ocelli.h").write_text(code)
    lines = ['#include "ocelli.h"']
    lines += [f"__typeof__({name}) *function_{name};" for name in functions(code)]
    lines += [f"enum {name} enum_{name};" for name in re.findall(r"(?m)^enum (\w+)", code)]
    types = re.findall(r"typedef (?:struct|uint\d+_t) (\w+)", code)
    lines += [f"{name} *type_{name};" for name in types]
    for name in re.findall(r"#define (OCELLI_(?!API\b|VERSION_)\w+) ", code):
        # A macro leaves no trace in a binary, but an array's length does.
        low, high = f"((uint64_t)({name}) & 0xffffffff) + 1", f"((uint64_t)({name}) >> 32) + 1"
        lines.append(f"char (*macro_{name}_low)[{low}], (*macro_{name}_high)[{high}];")
    (work / "probe.c").write_text("\n".join(lines) + "\n")
    run(work, "cc", "-std=c11", "-g", "-shared", "-nostdlib", "probe.c", "-o", "probe.so")
    return describe(work, "probe.so")


def difference(work: Path, baseline: str, description: str) -> str:
    (work / baseline).write_text(description)
    # What abidiff calls harmless includes a lost const, which changes the rule for threads.
    flags = ["--harmless", "--no-added-syms", "--no-default-suppression"]
    command = ["abidiff", *flags, str(BASELINES / baseline), str(work / baseline)]
    result = subprocess.run(command, capture_output=True, text=True)
    # The two lowest bits say that abidiff itself failed.
    if result.returncode & 3:
        sys.exit(f"abidiff failed: {result.stderr}")
    return result.stdout if result.returncode else ""


def header_breaks(work: Path, header: str) -> str:
    return difference(work, "types.abi", describe_types(work, without_additions(header)))


def library_breaks(work: Path, library: Path, declared: list[str]) -> str:
    description = describe_symbols(work, library)
    symbols = ElementTree.fromstring(description).iter("elf-symbol")
    odd = {symbol.attrib["name"] for symbol in symbols} ^ set(declared)
    report = f"Either exported or declared, but not both: {sorted(odd)}\n" if odd else ""
    return report + difference(work, "symbols.abi", description)


def names_in(description: str) -> set[str]:
    """Every function, macro, type, enum value and field of a probe."""
    tree = ElementTree.fromstring(description)
    parts = [*tree.iterfind("*/var-decl"), *tree.iter("enumerator")]
    return {part.attrib["name"] for part in parts} | {
        f"{struct.get('name')}.{field.get('name')}"
        for struct in tree.iter("class-decl")
        for field in struct.iter("var-decl")
    }


def unrecorded(work: Path, header: str) -> list[str]:
    recorded = names_in((BASELINES / "types.abi").read_text())
    return sorted(names_in(describe_types(work, header)) - recorded)


def self_test(work: Path) -> None:
    for changes, is_break in [(HEADER_BREAKS, True), (HEADER_ADDITIONS, False)]:
        for what, (pattern, replacement) in changes.items():
            header, count = re.subn(pattern, replacement, HEADER, count=1)
            report = header_breaks(work, header)
            if count != 1 or bool(report) != is_break:
                sys.exit(f"The check is wrong about {what}.\n{report}")
            if not is_break and what != "a release" and not unrecorded(work, header):
                sys.exit(f"The check does not ask to record {what}.")

    names = functions(HEADER)
    more = [*names, "ocelli_more"]
    fewer = [name for name in names if name != "ocelli_batch_free"]
    for what, exported, declared, soname, is_break in [
        ("an added symbol", more, more, SONAME, False),
        ("a removed symbol", fewer, fewer, SONAME, True),
        ("a leaked symbol", [*names, "llg_new_matcher"], names, SONAME, True),
        ("another SONAME", names, names, f"{SONAME}.0", True),
    ]:
        (work / "stub.c").write_text("".join(f"void {name}(void) {{}}\n" for name in exported))
        run(work, "cc", "-shared", "-nostdlib", f"-Wl,-soname,{soname}", "stub.c", "-o", "stub.so")
        report = library_breaks(work, work / "stub.so", declared)
        if bool(report) != is_break:
            sys.exit(f"The check is wrong about {what}.\n{report}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the shared library that CMake built")
    parser.add_argument("--self-test", action="store_true", help="also try deliberate breaks")
    parser.add_argument("--update", action="store_true", help="add what is new to the baselines")
    arguments = parser.parse_args()
    library = arguments.library.resolve()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        is_first = arguments.update and not any(BASELINES.glob("*.abi"))
        if not is_first:
            report = library_breaks(work, library, functions(HEADER)) + header_breaks(work, HEADER)
            if report:
                sys.exit(f"{report}\nThis breaks programs that use {SONAME}. See docs/abi.md.")
        if arguments.update:
            (BASELINES / "symbols.abi").write_text(describe_symbols(work, library))
            (BASELINES / "types.abi").write_text(describe_types(work, HEADER))
        if additions := unrecorded(work, HEADER):
            sys.exit(f"Nothing protects {', '.join(additions)} yet. Run this with --update.")
        if arguments.self_test:
            self_test(work)


if __name__ == "__main__":
    main()
