"""Whether an output that the manual shows is an excerpt of what was really printed, and how to make it one.

An excerpt may start and end anywhere. Inside it, `...` stands for lines that are left out, or for part of a line.
Times may be anything, and numbers may differ in their last digits, as they do between processors.
"""

import difflib
import itertools
import re

GAP = "..."
_NUMBER = re.compile(r"(?<![\w.:-])([+-]?\d[\d,]*(?<!,)(?:\.\d+)?)(?![\w:-]|[.,]\d)")  # not in a name, date or time
_DURATION = re.compile(r"\d[\d,.]* (?:s|ms|µs|seconds|microseconds)\b")
_TIME_COLUMN = re.compile(r"  (?:micro)?seconds(?=  |$)")
_PROGRESS = re.compile(r"\[\d+:\d\d:\d\d\] ")  # only a slow machine prints these lines
_RELATIVE, _ABSOLUTE = 0.003, 0.001


def is_excerpt(shown, printed):
    real, start = _without_times(_lines(printed)), 0
    lines = _without_times(_lines(shown))
    for passage in _passages(lines):
        wanted = [lines[place] for place in passage]
        places = range(start, len(real) - len(wanted) + 1)
        found = next((place for place in places if all(map(_agree, wanted, real[place:]))), None)
        if found is None:
            return False
        start = found + len(wanted)
    return True


def rewritten(shown, printed):
    """The passages of `printed` that correspond to those of `shown`, or all of it if none does."""
    old, new = _lines(shown), _lines(printed)
    shortened = [line for line in old if GAP in line and line != GAP]
    new = [next((short for short in shortened if _agree(short, line)), line) for line in new]
    matcher = difflib.SequenceMatcher(None, [*map(_wording, old)], [*map(_wording, new)], autojunk=False)
    moved = {a + n: b + n for a, b, size in matcher.get_matching_blocks() for n in range(size) if old[a + n]}
    kept = set()
    for passage in _passages(old):
        if known := [place for place in passage if place in moved]:
            first, last = moved[known[0]] - (known[0] - passage[0]), moved[known[-1]] + (passage[-1] - known[-1])
            kept.update(range(first, last + 1))
    lines = [line if place in kept or not kept else GAP for place, line in enumerate(new)]
    passages = ("\n".join(lines[place] for place in passage) for passage in _passages(lines))
    before = f"{GAP}\n" if old[:1] == lines[:1] == [GAP] else ""
    after = f"\n{GAP}" if old[-1:] == lines[-1:] == [GAP] else ""
    return before + f"\n{GAP}\n".join(passages).strip("\n") + after + "\n"


def _lines(text):
    return [line.rstrip() for line in text.splitlines() if not _PROGRESS.match(line)]


def _passages(lines):
    """The places of each run of lines between gaps."""
    runs = itertools.groupby(range(len(lines)), lambda place: lines[place] == GAP)
    return [list(places) for is_gap, places in runs if not is_gap]


def _without_times(lines):
    """In a table, a time ends where its column's heading does."""
    plain, edge = [], 0
    for line in lines:
        if heading := _TIME_COLUMN.search(line):
            edge = heading.end()
        elif not line:
            edge = 0
        line = re.sub(r"(?<=  )\d[\d,.]*$", "TIME", line[:edge]) + line[edge:]
        plain.append(_DURATION.sub("TIME", line))
    return plain


def _wording(line):
    return " ".join(_NUMBER.sub("#", line).split())


def _agree(shown, real):
    pattern, numbers = "", []
    for part in re.split(rf"( ?{re.escape(GAP)} ?)", " ".join(shown.split())):
        pieces = _NUMBER.split(part)
        numbers += pieces[1::2]
        pattern += ".*" if GAP in part else _NUMBER.pattern.join(map(re.escape, pieces[::2]))
    found = re.fullmatch(pattern, " ".join(real.split()))
    return bool(found) and all(map(_near, numbers, found.groups()))


def _near(shown, real):
    first, second = (float(number.replace(",", "")) for number in (shown, real))
    decimals = len(shown.partition(".")[2])
    rounding = 1.5 * 10**-decimals if decimals else 0
    return abs(first - second) <= max(_RELATIVE * abs(first), _ABSOLUTE, rounding)
