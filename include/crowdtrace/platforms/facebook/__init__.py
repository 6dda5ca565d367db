"""Facebook Pages."""

from crowdtrace.platforms.naming import Naming

NAMING = Naming(
    hosts=("facebook.com", "fb.com", "fb.me", "fb.watch", "fbcdn.net", "m.me", "messenger.com"),
    profile_hosts=("facebook.com", "fb.com"),
    profile_paths=(r"profile\.php\?id=",),
    post_ids=(r"(\d+)_\d+",),
    mention_tags=(r"@\[\d+:[^\]\n]{0,200}\]",),
)
