"""The entry point: parses, calls, and turns a user's mistake into a message."""

import gc
import logging
import sys
from collections.abc import Sequence

from custom_nets.cli import commands
from custom_nets.cli.arguments import make_parser
from custom_nets.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(make_parser().parse_args(argv))
    # Imports and tables make millions of lasting objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    logger, handler = logging.getLogger("custom_nets"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        failures = getattr(commands, arguments.pop("command"))(**arguments) or {}
    except KeyboardInterrupt:
        return 130
    except (InputError, OSError, RuntimeError) as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, InputError | OSError):  # MONAI wraps what a config raises
            cause = cause.__cause__
        if cause is None:
            raise
        failures = {"": str(cause)}
    finally:
        logger.removeHandler(handler)
    for reason in failures.values():
        print(f"Error: {reason}", file=sys.stderr)
    return 1 if failures else 0
