"""Sina Weibo."""

from crowdtrace.platforms.naming import Naming

NAMING = Naming(
    hosts=("weibo.com", "weibo.cn", "sinaimg.cn", "t.cn"),
    profile_hosts=("weibo.com", "weibo.cn"),
    profile_paths=("[nu]/",),
    stock_texts=("转发微博", "轉發微博"),
)
