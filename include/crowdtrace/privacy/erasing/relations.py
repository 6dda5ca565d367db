"""A table of a database file or of a batch, as erasing sees it."""

from dataclasses import dataclass

from crowdtrace.privacy.erasing.names import ANY, WEB
from crowdtrace.privacy.erasing.rules import ID_BESIDE, Rule, rule_for
from crowdtrace.store.sql import Connection, identifier, literal

# It numbers its users by site, so that one number is many people.
IDS_BY_SITE = "stackexchange"
_OF_THE_WEB = {"graph", "collection"}


@dataclass(frozen=True)
class Relation:
    name: str
    # What follows FROM.
    sql: str
    columns: tuple[str, ...]
    # The platform of rows that do not give theirs.
    platform_otherwise: str = ANY

    @classmethod
    def of(cls, con: Connection, name: str, sql: str, platform: str = ANY) -> "Relation":
        columns = tuple(row[0] for row in con.execute(f"DESCRIBE FROM {sql}").fetchall())
        return cls(name, sql, columns, WEB if _OF_THE_WEB & set(columns) else platform)

    @property
    def platform(self) -> str:
        """SQL for a row's platform."""
        given = "platform::VARCHAR" if "platform" in self.columns else "NULL"
        return f"coalesce({given}, {literal(self.platform_otherwise)})"

    def rule(self, column: str) -> Rule | None:
        """None also for a plan's column that lacks the ids it depends on."""
        rule = rule_for(self.name, column)
        needed = {Rule.HANDLE: ID_BESIDE.get(column), Rule.POST: "account_id", Rule.COMMENT: "account_id"}
        return None if rule in needed and needed[rule] not in self.columns else rule

    def ruled_by(self, *rules: Rule) -> list[str]:
        return [column for column in self.columns if self.rule(column) in rules]

    def person_in(self, column: str) -> str:
        """SQL for the id in a column, in the form that tells one person from another."""
        if column == "account_id" or "account_id" not in self.columns:
            return f"{column}::VARCHAR"
        return f"if({self.platform} = '{IDS_BY_SITE}', account_id || '/' || {column}, {column}::VARCHAR)"


def tables_of(con: Connection, database: str) -> list[Relation]:
    query = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = ? ORDER BY ALL"
    return [
        Relation.of(con, table, ".".join(map(identifier, (database, schema, table))))
        for schema, table in con.execute(query, [database]).fetchall()
    ]
