"""The failures that an unattended caller may want to tell from a mistake in its settings."""

from forebandit.errors import InputError


class NoDataError(InputError):
    """The source holds no value for the series and times asked for."""


class SourceError(InputError):
    """A server could not be reached, refused the request, or sent an incomplete reply."""
