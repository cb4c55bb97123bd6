"""The `demo` command."""


def demo() -> None:
    """Run the whole product on bundled photos, through Prefect."""
