"""The network stage. Nothing is collected: its batch is sealed as it is planned."""

from crowdtrace.features.links import LINKS_HAVE_NODES, EditionStage
from crowdtrace.features.networks.options import NetworkOptions
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.checks import ALWAYS
from crowdtrace.pipeline.stage import Plan


class Network(EditionStage[NetworkOptions, None]):
    name = "network"
    options = NetworkOptions
    checks = (*ALWAYS, LINKS_HAVE_NODES)
    recovers = "all"

    def job(self, batch: Batch) -> None:
        return None

    def plan(self, plan: Plan[NetworkOptions]) -> None:
        from crowdtrace.features.networks.edition import plan_network

        plan_network(plan)


STAGES = (Network(),)
