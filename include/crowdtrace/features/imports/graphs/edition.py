"""From a file's nodes and links to an edition: naming the nodes, merging links, and counting what goes."""

from crowdtrace.core.errors import InputError
from crowdtrace.core.text import counted
from crowdtrace.features.imports.graphs.edge_lists import REPEATED_HEADER
from crowdtrace.features.imports.graphs.formats import GraphRows
from crowdtrace.features.imports.job import Job
from crowdtrace.features.links import attribute_name
from crowdtrace.store.sql import Connection, scalar
from crowdtrace.tabular.table import TextTable

SELF_LINK = "link from a node to itself"
REPEATED_LINK = "repeated link, merged with the first"

_UNDIRECTED = "(?i)undirected|mutual|false|no|0"
_NO_NODES = "SELECT NULL::VARCHAR AS id, NULL::VARCHAR AS label, MAP {}::MAP(VARCHAR, VARCHAR) AS attributes"

# Numbers in which a mark can only be the decimal mark, and not a thousands separator.
_DECIMAL = (
    r"[-+]?(\d*{0}(\d\d?|\d{{4,}}|\d+[eE].*)|(0?|\d{{4,}}){0}\d+"
    r"|\d+({1}\d{{3}})+{0}\d+|\d+({1}\d{{3}}){{2,}})"
)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d+)?"
_POINT, _COMMA = r"\.", ","


# SQL for the rows of the edition's tables, once it is built.
NODES = "SELECT node, label, 'imported' AS state, true AS ranked, attributes FROM named"
LINKS = """SELECT s.node AS source, t.node AS target, weight, true AS ranked
    FROM merged JOIN named s ON s.id = source JOIN named t ON t.id = target"""


def build_edition(job: Job, rows: GraphRows, directed: bool | None) -> bool:
    """Return whether it is directed: unless told, if any link is. Undirected links then go both ways."""
    con = job.con
    _parse_links(job, *rows.links)
    kept = job.validator.kept("links")
    if directed is None:
        directed = scalar(con, f"SELECT coalesce(bool_or(NOT mutual), true) FROM {kept}")
    else:
        con.execute("UPDATE links SET mutual = ?", [not directed])
    con.execute(f"CREATE TABLE ends AS SELECT DISTINCT unnest([source, target]) AS id FROM {kept}")
    _name_nodes(job, rows.nodes)

    job.validator.drop("links", SELF_LINK, "source = target")
    if directed:
        arcs = f"""SELECT position, source, target, weight FROM {kept}
            UNION ALL SELECT position, target, source, weight FROM {kept} WHERE mutual"""
        if mutual := scalar(con, f"SELECT count(*) FROM {kept} WHERE mutual"):
            job.remark(f"Among the directed links, {mutual:,} undirected count in both directions.")
    else:
        arcs = f"""SELECT position, least(source, target) AS source, greatest(source, target) AS target,
            weight FROM {kept}"""
    con.execute(
        f"""CREATE TABLE merged AS SELECT source, target, sum(weight) AS weight, min(position) AS first
        FROM ({arcs}) GROUP BY source, target"""
    )
    job.validator.drop("links", REPEATED_LINK, "position NOT IN (SELECT first FROM merged)")
    return bool(directed)


def _parse_links(job: Job, table: TextTable, links: str) -> None:
    job.con.execute(
        f"""CREATE TABLE links AS SELECT position, source, target, number AS weight,
            coalesce(regexp_full_match(trim(direction), '{_UNDIRECTED}'), false) AS mutual,
            problem = '{REPEATED_HEADER}' AS is_header,
            CASE WHEN problem IS NOT NULL THEN nullif(problem, '{REPEATED_HEADER}')
                WHEN source IS NULL OR target IS NULL THEN 'no source or no target'
                WHEN number IS NULL THEN 'the weight is not a number' END AS problem
        FROM (SELECT *, {weight_sql(job.con, table, links)} AS number FROM ({links}))"""
    )
    job.validator.sift("links", table, "'links'", ["position"])
    job.validator.drop("links", REPEATED_HEADER, "is_header")


def _name_nodes(job: Job, nodes: tuple[TextTable, str] | None) -> None:
    con, listed = job.con, f"({_NO_NODES} WHERE false)"
    if nodes:
        con.execute(
            f"""CREATE TABLE nodes AS FROM ({nodes[1]})
            SELECT * REPLACE (coalesce(problem, if(id IS NULL, 'no id', NULL)) AS problem)"""
        )
        job.validator.sift("nodes", nodes[0], "'nodes'", ["id"])
        listed = job.validator.kept("nodes")
        if unlisted := scalar(con, f"SELECT count(*) FROM ends ANTI JOIN {listed} USING (id)"):
            job.remark(f"Added {counted(unlisted, 'node')} that only the links name, with no attributes.")
    con.execute(
        f"""CREATE TABLE named AS SELECT id, id AS node, bare(label) AS label, map_from_entries([
            ({attribute_name("it.key")}, bare(it.value)) FOR it IN coalesce(map_entries(attributes), [])
            IF bare(it.value) IS NOT NULL
        ]) AS attributes FROM {listed} FULL JOIN ends USING (id)"""
    )
    if not scalar(con, "SELECT count(*) FROM named") and not scalar(con, "SELECT count(*) FROM links"):
        raise InputError("The file has no nodes or links. Check that the export finished.")
    _prefer_labels(job)
    _remark_on_likely_slips(job)


def _remark_on_likely_slips(job: Job) -> None:
    con = job.con
    con.execute(r"CREATE MACRO roughly(it) AS regexp_replace(lower(it), '[\s\pZ\pC]|[./]+$', '', 'g')")
    alike = "SELECT list(node ORDER BY node) FROM named GROUP BY roughly(node) HAVING count(*) > 1 ORDER BY 1"
    if pair := scalar(con, alike):
        job.remark(f"Names that are nearly the same, such as {pair[0]!r} and {pair[1]!r}, stay apart.")
    alike = """SELECT list_prepend(key, list_sort(list(DISTINCT value)))
        FROM (SELECT unnest(map_entries(attributes), max_depth := 2) FROM named)
        GROUP BY key, roughly(value) HAVING count(DISTINCT value) > 1 ORDER BY 1"""
    if found := scalar(con, alike):
        job.remark(f"Of the attribute {found[0]!r}, {found[1]!r} and {found[2]!r} are different groups.")
    absent = """SELECT min([key, value])
        FROM (SELECT unnest(map_entries(attributes), max_depth := 2) FROM named) WHERE is_absent(value)"""
    if found := scalar(con, absent):
        job.remark(f"Of the attribute {found[0]!r}, {found[1]!r} is a group. If it means none, empty it.")
    if blank := scalar(con, "SELECT min(node) FROM named WHERE is_absent(node)"):
        job.remark(f"{blank!r} is read as a node. If it stands for none, empty those cells.")


def _prefer_labels(job: Job) -> None:
    """Ids that only number the nodes give way to labels. Nodes that share a label keep their id beside it."""
    con = job.con
    if not scalar(con, r"SELECT bool_and(regexp_full_match(id, '-?\d+|n\d+(::n\d+)*')) FROM named"):
        return
    con.execute(
        """CREATE TABLE labelled AS SELECT * REPLACE (
            CASE WHEN label IS NULL THEN id
                WHEN count(*) OVER (PARTITION BY coalesce(label, id)) > 1 THEN label || ' (' || id || ')'
                ELSE label END AS node,
            if(label != id, map_concat(MAP {'file_id': id}, attributes), attributes) AS attributes
        ) FROM named"""
    )
    if scalar(con, "SELECT count(DISTINCT node) = count(*) FROM labelled"):
        con.execute("DROP TABLE named; ALTER TABLE labelled RENAME TO named")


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
