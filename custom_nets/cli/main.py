"""The entry point: parses, calls, and turns a user's mistake into a message."""

import logging
import sys
from collections.abc import Sequence

from custom_nets.cli import commands
from custom_nets.cli.arguments import make_parser
from custom_nets.errors import InputError, plain_errors


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(make_parser().parse_args(argv))
    logger, handler = logging.getLogger("custom_nets"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with plain_errors():
            failures = getattr(commands, arguments.pop("command"))(**arguments) or {}
    except KeyboardInterrupt:
        return 130
    except (InputError, OSError) as error:
        failures = {"": str(error)}
    finally:
        logger.removeHandler(handler)
    for reason in failures.values():
        print(f"Error: {reason}", file=sys.stderr)
    return 1 if failures else 0
