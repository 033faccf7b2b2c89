"""Getting at the config that is being run, with its overlays and options merged."""

import difflib
import gc
import inspect
import json
import re
import sys
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from custom_nets.errors import InputError, root_cause
from custom_nets.files import read_json

Config = dict[str, Any]


def running_config() -> ConfigParser:
    """The parser that is building the caller. MONAI hands a component its own arguments, and never the whole config."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "get_parsed_content" and isinstance(frame.f_locals.get("self"), ConfigParser):
            return frame.f_locals["self"]
        frame = frame.f_back
    raise InputError("This component records its bundle's config, so it must be built from one, by a ConfigParser.")


def as_json(config: Any) -> Any:
    """A copy that JSON can hold, in which each reference is spelt with `#`. MONAI also takes, and writes, `::`."""
    if isinstance(config, dict):
        return {key: as_json(value) for key, value in config.items()}
    if isinstance(config, list | tuple):
        return [as_json(value) for value in config]
    if isinstance(config, str):
        return re.sub(r"@\w+(::\w+)+", lambda reference: reference[0].replace("::", "#"), config)
    return config if config is None or isinstance(config, int | float) else str(config)


def check_command(bundle_root: str, config_file: str) -> None:
    """For a bundle's `initialize`. It makes a mistake end with its cause, and catches misspelt options."""
    if getattr(sys.modules["__main__"], "__package__", None) == "monai.bundle":
        sys.excepthook = _end_with_cause
        gc.freeze()  # or the collector would go through all of MONAI's import again and again
    own_file, config = Path(bundle_root, "configs", config_file), running_config().get()
    if not own_file.is_file():  # as under `bundle.load`, which sets no bundle_root
        return
    own, text = read_json(own_file), json.dumps(config, default=str)
    for key in config.keys() - own.keys() - {"finalize"}:  # MONAI itself reads that
        if f"@{key}" not in re.findall(r"@\w+", text) and (meant := difflib.get_close_matches(key, own, 1, 0.75)):
            raise InputError(f"Nothing in {config_file} reads `{key}`. Did you mean `{meant[0]}`?")


def _end_with_cause(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
    cause = root_cause(error)
    if not isinstance(cause, InputError):
        sys.__excepthook__(kind, error, traceback)
    name = "Error" if isinstance(cause, InputError) else type(cause).__name__
    print(f"{name}: {' '.join(str(cause).split())}", file=sys.stderr)
