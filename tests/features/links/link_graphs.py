"""Making link graphs for tests."""

from crowdtrace.features.imports.options import GraphOptions
from crowdtrace.features.imports.stages import GRAPH
from crowdtrace.features.links.options import RankOptions, RankSettings
from crowdtrace.features.links.stages import RANK
from crowdtrace.pipeline.runner import run_command

# A ring of three, which a fourth links to, and a dead end.
EDGES = "source,target,weight\na,b,1\nb,c,1\nc,a,9\nd,a,1\nc,e,1\n"
NODES = "id,camp\na,red\nb,red\nc,red\nd,blue\ne,blue\n"


def bring(home, path, nodes=None, directed=None, **options):
    """Import and rank a file, and return what the command says."""
    return " ".join(
        run_command(home, [GRAPH], GraphOptions(path=path, nodes_file=nodes, directed=directed, **options))
    )


def bring_text(home, edges=EDGES, nodes=None, file="ring.csv", **options):
    folder = home.folder("given")
    (folder / file).write_text(edges, encoding="utf-8")
    if nodes:
        (folder / "nodes.csv").write_text(nodes, encoding="utf-8")
    return bring(home, folder / file, folder / "nodes.csv" if nodes else None, **options)


def rank(home, graph, **settings):
    options = RankOptions(graph=graph, settings=RankSettings(**settings) if settings else None)
    return " ".join(run_command(home, [RANK], options))
