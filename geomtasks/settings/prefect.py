"""Prefect's own settings, read and set without the cost of importing it."""

import os
import pkgutil
from pathlib import Path


def server_is_configured() -> bool:
    """True if the environment, a profile or a project file gives Prefect the address of a server."""
    if os.environ.get("PREFECT_API_URL"):
        return True
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml"))
    files = [path for path in (profiles, *map(Path, (".env", "pyproject.toml"))) if path.is_file()]
    mentions = (b"PREFECT_API_URL", b"tool.prefect")
    if not Path("prefect.toml").is_file() and not any(word in path.read_bytes() for path in files for word in mentions):
        return False
    return bool(pkgutil.resolve_name("geomtasks.flows.server:configured_url")())


def keep_off_the_terminal() -> None:
    """Call before importing Prefect. Its logs still reach its server, and the command reports errors in one line."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
