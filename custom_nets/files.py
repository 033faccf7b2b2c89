"""Writing files so that a kill or a full disk never leaves half of one."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same ending. The file or folder made there then takes its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        _remove(partial)


def remove_partials(folder: Path) -> None:
    """Clear away what a killed process left of its `atomic` writes."""
    for partial in folder.glob(f"{PARTIAL}[0-9]*-*"):
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=2, default=_plain) + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    """An array or a tensor, such as a user's own stage may put in a finding, as a list, and anything else as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def safe_name(text: str) -> str:
    """One path component for any id. An ordinary id is kept; any other gets a digest, so that two never collide."""
    name = re.sub(r"[^\w .()+-]", "_", text).strip(". ").encode()[:150].decode(errors="ignore")
    if name and name == text and not name.lower().endswith((".csv", ".html", ".json")):
        return name
    return f"{name}-{sha256(text.encode(errors='replace')).hexdigest()[:8]}"
