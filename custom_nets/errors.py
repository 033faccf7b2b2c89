"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the file, the cause and the way out."""


def root_cause(error: BaseException) -> BaseException:
    """What lies beneath the RuntimeErrors in which MONAI wraps whatever a config or a transform raises."""
    while type(error) is RuntimeError and error.__cause__ is not None:
        error = error.__cause__
    return error


@contextmanager
def plain_errors() -> Iterator[None]:
    """Within it, an InputError or an OSError that MONAI has wrapped is raised as itself."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(cause := root_cause(error), InputError | OSError):
            raise cause from None
        raise
