"""How a command prints its result."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def show(result: Mapping[str, Any], as_json: bool, text: str) -> None:
    """Print `result` as JSON, or else `text`."""
    print(json.dumps(result) if as_json else printable(text))


def printable(text: str) -> str:
    """Text with its control characters spelt out, since a file's name must not command the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: repr(found[0])[1:-1], text)
