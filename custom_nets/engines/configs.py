"""Getting at the config that is being run, with its overlays and options merged."""

import inspect

from monai.bundle import ConfigParser

from custom_nets.errors import InputError


def running_config() -> ConfigParser:
    """The parser that is building the caller. MONAI hands a component its own arguments, and never the whole config."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "get_parsed_content" and isinstance(frame.f_locals.get("self"), ConfigParser):
            return frame.f_locals["self"]
        frame = frame.f_back
    raise InputError("This component records its bundle's config, so it must be built from one, by a ConfigParser.")
