"""How a command prints its result."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def show(result: Mapping[str, Any], as_json: bool, text: str) -> None:
    """Print `result` as JSON, or else `text`, whose control characters must not reach the terminal."""
    if as_json:
        print(json.dumps(result))
    else:
        print("".join(c if c == "\n" or c >= " " else repr(c)[1:-1] for c in text))
