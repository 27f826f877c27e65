"""A client of the Sluice inference engine.

with sluice.Client("127.0.0.1:7400") as client:
    vectors = client.infer({"text": ["a cat", "a dog"]})["embedding"]
"""

from ._async_client import AsyncClient, AsyncSubscription
from ._async_map import AsyncResults
from ._client import Client, Results, Subscription
from ._errors import (
    DeadlineError,
    DisconnectedError,
    DroppedError,
    Error,
    InternalError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    StreamResetError,
    TooLargeError,
    UnauthenticatedError,
    UnavailableError,
)
from ._session import Notification
from ._tensors import Inputs, Outputs

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "AsyncResults",
    "AsyncSubscription",
    "Client",
    "DeadlineError",
    "DisconnectedError",
    "DroppedError",
    "Error",
    "Inputs",
    "InternalError",
    "InvalidInputError",
    "NotFoundError",
    "Notification",
    "Outputs",
    "OverloadedError",
    "Results",
    "StreamResetError",
    "Subscription",
    "TooLargeError",
    "UnauthenticatedError",
    "UnavailableError",
]

# Tracebacks and pickles then use the public names.
for _class in (Error, *Error.__subclasses__(), Notification):
    _class.__module__ = __name__
