"""Stack Exchange, whose data dumps can be imported."""

from crowdtrace.platforms.naming import Naming

NAMING = Naming(site_user=r"(?:https?://)?([^/]+)/(?:users|u)/(\d+).*")
