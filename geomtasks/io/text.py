"""The lines of a text file that a person typed or a spreadsheet saved."""

from collections.abc import Iterator

from geomtasks.errors import InputError


def numbered_lines(data: bytes, source: str) -> Iterator[tuple[int, str]]:
    """Each line's number and stripped text, without the rows that are blank or hold only separators."""
    for number, raw in enumerate(data.splitlines(), 1):
        try:
            line = raw.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise InputError(f"{source}, line {number}: this is not UTF-8 text; save the file as UTF-8") from None
        if line.strip(',; \t"`\x1a'):
            yield number, line
