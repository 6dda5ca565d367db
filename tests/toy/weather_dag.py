from airflow.sdk import dag
from crowdtrace.features.weather import WeatherOptions

from crowdtrace.orchestration.alert_tasks import alert_failure
from crowdtrace.orchestration.batch_tasks import plan, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, daily_at


@dag(schedule=daily_at(hour=12), params=form(WeatherOptions), **DAG_DEFAULTS)
def weather() -> None:
    planned = plan("weather")
    stored = through_the_gate("weather", planned, publishes=["temperatures"])
    [planned, stored] >> alert_failure.override(trigger_rule="one_failed")()


weather()
