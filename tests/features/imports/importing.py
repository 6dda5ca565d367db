from crowdtrace.features.imports.options import ImportOptions
from crowdtrace.features.imports.stages import IMPORT
from crowdtrace.pipeline.runner import run_command


def run_import(home, kind, path, **options):
    return " ".join(run_command(home, [IMPORT], ImportOptions(kind=kind, path=path, **options)))
