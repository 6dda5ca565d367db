"""The figures that Erlandsson et al. published in their text and table 1. None is read off a plot."""

CITATION = (
    "Erlandsson, Bródka, Boldt and Johnson (2017), “Do We Really Need to Catch Them All? A New User-Guided "
    "Social Media Crawling Method”, Entropy 19(12), 686, doi:10.3390/e19120686"
)
# The mean and standard deviation of R² over its 160 Facebook pages.
R_SQUARED = {"likes": (0.80, 0.26), "all three": (0.86, 0.24)}
FRIEDMAN = "299.73"
P_VALUES = "p < 0.001"
COHENS_D = "over 0.8"
# By measure, axis, policy and sample share: the share that is covered, and how the paper qualifies it.
# Its second axis is crawling time, where ours is requests.
POINTS = {
    ("interaction_share", "posts", "likes", 0.2): (0.75, "about "),
    ("interaction_share", "posts", "chronological", 0.2): (0.40, ""),
    ("interaction_share", "posts", "random", 0.2): (0.20, ""),
    ("interaction_share", "posts", "likes", 0.4): (0.867, ""),
    ("interaction_share", "posts", "comments", 0.4): (0.785, ""),
    ("interaction_share", "requests", "likes", 0.25): (0.50, "just over "),
    ("node_share", "posts", "likes", 0.2): (0.75, "over "),
    ("edge_share", "posts", "likes", 0.2): (0.75, "over "),
}
# The top 20% by likes cut the crawling time by 53%.
COST_OF_FIFTH = "47% of the time"
# The mean and the median of a page, by our name for the count.
SIZES = {
    "posts": (21_590, 5_235),
    "comments": (608_873, 45_592),
    "likes": (7_640_858, 442_424),
    "commenters": (154_831, 24_461),
    "edges": (98_688_366, 1_331_539),
}
