"""What the contract needs from a platform: a way to make things happen there, and a server to ask."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from crowdtrace.platforms.registry import CONNECTORS

TOKEN_VARIABLE = "CONTRACT_TOKEN"


@dataclass(frozen=True)
class Account:
    id: str
    handle: str


class Stage(ABC):
    platform: str
    url: str
    # Every request that the server has received.
    calls: list
    # Well-formed names that belong to nobody.
    unknown_accounts: tuple[str, ...]
    # The one that the server accepts, if the connector is to send any.
    token: str | None = None
    # Whether a post's count of comments includes the replies to them.
    counts_nested_comments = False

    def __init__(self):
        self._crowd = []
        self.more_settings = {}

    @property
    def connector(self):
        return CONNECTORS[self.platform]

    def source(self, *accounts, **settings):
        """The settings of a source on this server."""
        return {
            "name": "news",
            "platform": self.platform,
            "base_url": self.url,
            "token_env": self.token and TOKEN_VARIABLE,
            "accounts": [account.handle for account in accounts],
            "requests_per_second": 5000,
            **self.more_settings,
            **settings,
        }

    def crowd(self, size):
        """Accounts to like and reply with. Tests share them, so none may change their state."""
        self._crowd += [self.account() for _ in range(size - len(self._crowd))]
        return self._crowd[:size]

    @abstractmethod
    def account(self):
        """A new Account."""

    @abstractmethod
    def post(self, author, text="A post", at=None, parent=None, images=()):
        """Return the new post's id. `at` is the date that it claims, and `images` are alt texts."""

    @abstractmethod
    def like(self, account, post_id): ...

    @abstractmethod
    def repost(self, account, post_id): ...

    @abstractmethod
    def follow(self, account, followed): ...

    @abstractmethod
    def delete(self, post_id): ...

    @abstractmethod
    def deactivate(self, account):
        """Take the account away, in whichever way the platform does."""

    @abstractmethod
    def settle(self):
        """Wait until the server shows all that has been done."""


class TokenStage(Stage):
    @abstractmethod
    def expire_token(self):
        """From now on, answer as the platform does to an expired token."""

    @abstractmethod
    def spend_quota(self):
        """From now on, answer as the platform does when its allowance is spent."""
