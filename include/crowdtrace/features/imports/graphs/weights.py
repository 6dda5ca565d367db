"""The weights of links, with a decimal point or a decimal comma."""

from crowdtrace.store.sql import Connection, scalar
from crowdtrace.tabular.table import TextTable

# Where a mark stands thus, it cannot be one between thousands.
_DECIMAL = (
    r"[-+]?(\d*{0}(\d\d?|\d{{4,}}|\d+[eE].*)|(0?|\d{{4,}}){0}\d+"
    r"|\d+({1}\d{{3}})+{0}\d+|\d+({1}\d{{3}}){{2,}})"
)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d+)?"
_POINT, _COMMA = r"\.", ","


def weight_sql(con: Connection, table: TextTable, links: str) -> str:
    """SQL that reads the `weight` of these links. It gives 1 for an absent one, and null for no number."""

    def first(pattern: str) -> tuple[int, str] | None:
        found: tuple[int, str] | None = scalar(
            con,
            f"""SELECT (line, trim(weight)) FROM ({links}) JOIN {table.rows} USING (position)
            WHERE regexp_matches(weight, '[.,]') AND regexp_full_match(trim(weight), '{pattern}')
            ORDER BY line LIMIT 1""",
        )
        return found

    comma, point = first(_DECIMAL.format(_COMMA, _POINT)), first(_DECIMAL.format(_POINT, _COMMA))
    if bool(comma) == bool(point) and (unclear := first(r"[-+]?[1-9]\d{0,2},\d{3}")):
        line, weight = unclear
        table.refuse(
            line,
            f"the weight {weight} could be {weight.replace(',', '.')} or {weight.replace(',', '')}. "
            "Save the weights with a decimal point, and no mark between thousands.",
        )
    thousands, decimal = (_POINT, _COMMA) if comma and not point else (_COMMA, _POINT)
    between = rf"[{thousands}\pZ''’]"
    number = f"""CASE WHEN regexp_full_match(bare(weight), '{_GROUPED.format(between, decimal)}')
        THEN regexp_replace(bare(weight), '{between}', '', 'g') ELSE bare(weight) END"""
    return f"""CASE WHEN weight IS NULL OR is_absent(weight) THEN 1 ELSE
        list_filter([try_cast(replace({number}, ',', '.') AS DOUBLE)], lambda it: abs(it) < 1e100)[1] END"""
