"""What crowdtrace.yaml may say about the nightly evaluation."""

from pydantic import Field

from crowdtrace.core.setting_types import Share, Strict


class Evaluation(Strict):
    regression_threshold: Share = Field(
        0.05, description="How far a share or score may worsen before it is flagged. 0.05 is five points."
    )
    delay_threshold_seconds: float = Field(
        300, ge=0, description="How much longer the detection of deletions may take before it is flagged."
    )
    verdict_sample: int = Field(
        30, ge=0, le=1000, description="How many verdicts of each watched source are looked up again."
    )
    persons_file: str | None = Field(
        None, description="Your own labelled texts, relative to the home, in place of the set that ships."
    )
    persons_collection: str | None = Field(
        None, description="Find persons with this collection's model and list of names, not the defaults."
    )


class EvaluationSettings(Strict):
    evaluation: Evaluation = Field(
        Evaluation(),
        description="Thresholds and labels for the nightly studies. See [Evaluation](evaluation.md).",
    )


SETTINGS = (EvaluationSettings,)
