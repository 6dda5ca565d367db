"""What the contract needs from a platform: a way to make things happen there, and a server to ask."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True)
class Account:
    id: str
    handle: str


class Stage(ABC):
    connector: type
    url: str
    # Every request that the server has received.
    calls: list
    # The most levels of replies that the server sends at once.
    max_thread_depth: int
    # Well-formed names that belong to nobody.
    unknown_accounts: tuple[str, ...]

    def __init__(self):
        self._crowd = []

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
    def opt_out(self, account): ...

    @abstractmethod
    def delete(self, post_id): ...

    @abstractmethod
    def deactivate(self, account): ...

    @abstractmethod
    def settle(self):
        """Wait until the server shows all that has been done."""
