"""The nightly studies of Crowdtrace's own results."""

from typing import TYPE_CHECKING

from crowdtrace.core.features import lazy_exports

if TYPE_CHECKING:
    from crowdtrace.features.evaluation.commands import COMMANDS
    from crowdtrace.features.evaluation.exports import DESCRIBERS
    from crowdtrace.features.evaluation.options import STUDIES, EvaluationOptions
    from crowdtrace.features.evaluation.pages import PAGES
    from crowdtrace.features.evaluation.regressions import NEWS
    from crowdtrace.features.evaluation.settings import SETTINGS
    from crowdtrace.features.evaluation.stages import STAGES, run_evaluation
    from crowdtrace.features.evaluation.tables import TABLES
else:
    __getattr__ = lazy_exports(__name__)
