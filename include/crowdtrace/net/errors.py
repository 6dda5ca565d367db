"""How a request can fail. No message holds a query string, which may carry a token."""

from crowdtrace.core.errors import CrowdtraceError, StopCollectingError


class FetchError(CrowdtraceError):
    """One request gave no usable reply. This is never evidence that the thing asked for is gone."""


class TooLargeError(FetchError):
    pass


class PrivateAddressError(FetchError):
    pass


class TransientError(FetchError):
    """A failure that another try may not meet."""


class CompressionError(TransientError):
    pass


class TooSlowError(TransientError):
    pass


class StatusError(TransientError):
    """The host answered that it cannot serve the request now."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class HostTroubleError(StopCollectingError):
    """The host is down or turns us away, so asking again now would only waste the budget."""


class TokenError(HostTroubleError):
    """The source's token is missing, expired or refused. The client adds where to put a new one."""


class QuotaError(HostTroubleError):
    """The platform's own allowance for this token is spent. The client adds what to do."""
