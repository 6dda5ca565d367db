"""The attributes of accounts that a user chose to deposit, and the accounts that they single out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from crowdtrace.core.errors import InputError
from crowdtrace.core.text import counted, first_few
from crowdtrace.exports.content import Rows
from crowdtrace.features.posts import ACCOUNT, ATTRIBUTE_VALUES
from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms, each
from crowdtrace.privacy.sharing.scrubber import Scrubber
from crowdtrace.store.sql import Connection
from crowdtrace.store.tables import Table, plain

_WHOLE = "If it holds a name or an address that sharing replaces, it is a pseudonym as a whole."
TABLE = Table(
    "account_attributes",
    "What the depositor's own list says of an account.",
    ("platform", "account_id", "attribute"),
).of(*ACCOUNT, plain("attribute", f"The list's column. {_WHOLE}"), plain("value", f"The cell. {_WHOLE}"))

_Account = tuple[str, str]


@dataclass(frozen=True)
class Attributes:
    # By attribute, each account's value.
    values: dict[str, dict[_Account, str]]

    @classmethod
    def read(cls, con: Connection) -> Self:
        """All that the `deposited_accounts` have."""
        found = con.execute(
            f"""SELECT key, platform, account_id, value FROM {ATTRIBUTE_VALUES}
            SEMI JOIN deposited_accounts USING (platform, account_id) WHERE value IS NOT NULL ORDER BY ALL"""
        )
        values: dict[str, dict[_Account, str]] = defaultdict(dict)
        for name, platform, account_id, value in found.fetchall():
            values[name][platform, account_id] = value
        return cls(dict(values))

    def only(self, names: Sequence[str]) -> "Attributes":
        chosen: dict[str, dict[_Account, str]] = {}
        for name in names:
            alike = [known for known in self.values if known.casefold() == name.casefold()]
            if not alike:
                others = (
                    first_few([*self.values], ", ", 20) or "none; they come from a source's accounts file"
                )
                raise InputError(f"No deposited account has the attribute {name!r}. Attributes: {others}.")
            # Two files may spell one column differently.
            chosen |= {known: self.values[known] for known in ([name] if name in alike else alike)}
        return Attributes(chosen)

    def lone_values(self, name: str) -> list[str]:
        return sorted(
            value for value, accounts in Counter(self.values[name].values()).items() if accounts == 1
        )

    def warnings(self) -> list[str]:
        """Whoever knows an account's values finds its pseudonym, unless another account has the same."""
        warnings, singled_out = [], set[_Account]()
        for name, values in self.values.items():
            if lone := set(self.lone_values(name)):
                singled_out |= {account for account, value in values.items() if value in lone}
                warnings.append(
                    f"The attribute {name!r} singles out {counted(len(lone), 'account')}, as no other has "
                    f"the same value: {first_few([repr(value[:60]) for value in sorted(lone)], ', ')}."
                )
        described = {account for values in self.values.values() for account in values}
        rows = {
            account: tuple(values.get(account) for values in self.values.values()) for account in described
        }
        alike = Counter(rows.values())
        if others := sum(alike[row] == 1 for account, row in rows.items() if account not in singled_out):
            warnings.append(
                f"Together, the attributes {', '.join(map(repr, self.values))} single out "
                f"{counted(others, 'account')} that none of them does alone."
            )
        return warnings

    def shared(self, key: Pseudonyms, scrubber: Scrubber) -> tuple[Rows, list[str]]:
        """The rows of TABLE, and what the user should be told of them."""
        listed = [
            (*account, name, value) for name, of in self.values.items() for account, value in of.items()
        ]
        given = pl.DataFrame(listed, dict.fromkeys((c.name for c in TABLE.columns), pl.String), orient="row")

        def without_names(texts: pl.Series) -> pl.Series:
            # "[name]" would merge two parties that are each called like an account. Pseudonyms stay apart.
            return texts.zip_with(scrubber.scrub(texts, Counter()) == texts, each(texts, key.name))

        rows = given.with_columns(
            account_id=each(given["account_id"], key.name),
            attribute=without_names(given["attribute"]),
            value=without_names(given["value"]),
        )
        changed = given.filter((rows["value"] != given["value"]) | (rows["attribute"] != given["attribute"]))
        return Rows.of(rows), [
            f"For {counted(accounts, 'account')}, the attribute {name!r} holds a name or an address, and "
            "was replaced by a pseudonym."
            for name, accounts in sorted(Counter(changed["attribute"]).items())
        ]
