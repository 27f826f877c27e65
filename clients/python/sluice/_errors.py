"""One exception for each of the protocol's error codes, and one for the connection."""


class Error(Exception):
    """The base of them all. It is raised itself for a code that this version does not know."""

    code: str = "unknown"


class InvalidInputError(Error, ValueError):
    """A wrong name, type, shape, value or option."""

    code = "invalid_input"


class NotFoundError(Error):
    """No such pipeline or method."""

    code = "not_found"


class TooLargeError(Error):
    """The request is over one of the server's limits."""

    code = "too_large"


class OverloadedError(Error):
    """The server has no room for the request now."""

    code = "overloaded"


class DeadlineError(Error, TimeoutError):
    """The timeout passed, at the server or here."""

    code = "deadline"


class DroppedError(Error):
    """A newer request displaced this one."""

    code = "dropped"


class StreamResetError(Error):
    """The stream lost its state, and this message was not run."""

    code = "stream_reset"


class UnauthenticatedError(Error):
    """The token is wrong or missing."""

    code = "unauthenticated"


class UnavailableError(Error):
    """The server is shutting down, or NATS has no worker for the request."""

    code = "unavailable"


class InternalError(Error):
    """A fault in the server."""

    code = "internal"


class DisconnectedError(Error, ConnectionError):
    """The connection could not be made, was lost or was closed."""

    code = "disconnected"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__() if kind is not DisconnectedError}


def from_reply(code: str, message: str) -> Error:
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error
