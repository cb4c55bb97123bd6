"""Files that list pairs of images, one pair to a line, as hloc writes them or as people type them.

A name may hold any separator, so a line is not split first. It is read by finding the collection's names in it.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from geomtasks.errors import InputError
from geomtasks.io.text import numbered_lines

_GAP = re.compile(r"[\s,;|]+|$")
_QUOTED = re.compile(r"""(["'])((?:(?!\1).|\1\1)*)\1(?:[\s,;|]+|$)""")
_FILE_NAME = re.compile(r"""[^\s,;|"'][^,;|"\t]*?\.[A-Za-z]{3,4}\b""")
LONGEST_NAME = 1024
"""Characters; the limit of an S3 key."""


def read_pairs(data: bytes, names: Collection[str], source: str) -> list[tuple[str, str]]:
    """The pairs of `names` that a file lists, each once, in the file's order. An image is not paired with itself.

    Columns after the second, comments that start with #, and headings above the first pair are ignored.
    """
    known = {_plain(name): name for name in names} | {name: name for name in names}
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    started = False
    for number, line in numbered_lines(data, source):
        firsts = list(_leading_names(line, known))
        readings = {(a, b): rest for a, after in firsts for b, rest in _leading_names(after, known)}
        where = f"{source}, line {number}"
        if len(readings) > 1:
            raise InputError(f"{where}: this can be read as two different pairs; put each name in quotes")
        if not readings:
            if not firsts and (line.startswith("#") or (not started and _is_heading(line, names))):
                continue
            raise InputError(f"{where}: {_cause(firsts[-1][1] if firsts else line, names)}")
        [(pair, rest)] = readings.items()
        if any(_leading_names(rest, known)):
            raise InputError(f"{where}: there are more than two images; list one pair on each line")
        started = True
        if pair[0] != pair[1]:
            pairs.setdefault(frozenset(pair), pair)
    if not pairs:
        raise InputError(f"{source} lists no pairs; each line should hold the names of two images")
    return list(pairs.values())


def _is_heading(line: str, names: Collection[str]) -> bool:
    """Unless it holds a file's name, or starts with two images' names less their suffixes."""
    stems = {name.rpartition(".")[0] for name in names}
    return not (_FILE_NAME.search(line) or set(_GAP.split(line)[:2]) <= stems)


def _plain(name: str) -> str:
    """A name without what varies with the system that typed it."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _leading_names(text: str, known: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each image whose name `text` can start with, and the text after it."""
    splits = [(text[: gap.start()], gap.end()) for gap in _GAP.finditer(text, 0, LONGEST_NAME)]
    if quoted := _QUOTED.match(text, 0, LONGEST_NAME):
        splits.append((quoted[2].replace(2 * quoted[1], quoted[1]).strip(), quoted.end()))
    for typed, end in splits:
        if name := known.get(typed) or known.get(_plain(typed)):
            yield name, text[end:]


def _cause(text: str, names: Collection[str]) -> str:
    """Why `text` does not start with an image's name."""
    if not text:
        return "there is only one image; a pair needs two"
    found = _FILE_NAME.search(text[:LONGEST_NAME])
    typed = found[0] if found else text[:80]
    if typed in names:
        return f"the line must start with the two names, but {text[: text.index(typed)]!r} comes before {typed!r}"
    stem = PurePosixPath(_plain(typed)).stem.casefold()
    similar = next((name for name in names if PurePosixPath(name).stem.casefold() == stem), None)
    return f"there is no image named {typed!r}" + (f"; did you mean {similar!r}?" if similar else "")
