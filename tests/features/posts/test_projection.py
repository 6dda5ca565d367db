import tracemalloc
from collections import Counter
from itertools import combinations
from unittest.mock import patch

import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.features.posts import projection
from crowdtrace.features.posts.projection import Commenters

THREADS = st.lists(st.lists(st.integers(0, 14), max_size=9), min_size=1, max_size=12)
BLOCKS = st.sampled_from([1, 3, 20, 2**17])


def commenters_of(threads):
    pairs = np.array([(post, user) for post, users in enumerate(threads) for user in users], int).reshape(
        -1, 2
    )
    return Commenters(pairs[::-1, 0], pairs[::-1, 1], len(threads))


def network_of(threads):
    network = nx.Graph()
    for users in threads:
        network.add_nodes_from(users)
        network.add_edges_from(combinations(set(users), 2))
    return network


@given(THREADS, BLOCKS, st.data())
def test_every_sample_of_every_order_agrees_with_networkx(threads, block, data):
    orders = [data.draw(st.permutations(range(len(threads)))) for _ in range(3)]
    sizes = data.draw(st.lists(st.integers(1, len(threads)), max_size=4))
    with patch.object(projection, "TIES_PER_BLOCK", block):
        grown = commenters_of(threads).grow(list(map(np.array, orders)), sizes, with_degrees=2)
    for number, (order, growth) in enumerate(zip(orders, grown, strict=True)):
        samples = [network_of(threads[post] for post in order[:size]) for size in range(len(threads) + 1)]
        assert growth.nodes.tolist() == [sample.number_of_nodes() for sample in samples]
        assert growth.edges.tolist() == [sample.number_of_edges() for sample in samples]
        expected = {size: nx.degree_histogram(samples[size]) for size in sizes} if number < 2 else {}
        assert {size: counts.tolist() for size, counts in growth.degree_counts.items()} == expected


@given(THREADS, BLOCKS)
def test_each_edge_is_listed_once_with_the_posts_that_its_ends_share(threads, block):
    commenters = commenters_of(threads)
    with patch.object(projection, "TIES_PER_BLOCK", block):
        listed = [edge for part in commenters.edges() for edge in zip(*part, strict=True)]
        degrees = commenters.degrees().tolist()
    shared = Counter(pair for users in threads for pair in combinations(sorted(set(users)), 2))
    assert listed == sorted((*pair, count) for pair, count in shared.items())
    assert degrees == [degree for _, degree in sorted(network_of(threads).degree)]


def test_memory_does_not_grow_with_the_edges_and_counts_pass_32_bits():
    """The first 3,000 of 100,000 commenters meet again under a second post."""
    commenters = commenters_of([range(100_000), range(3000)])
    tracemalloc.start()
    [growth] = commenters.grow([np.array([1, 0])], [2], with_degrees=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert growth.edges.tolist() == [0, 4_498_500, 4_999_950_000]
    assert growth.degree_counts[2][99_999] == 100_000
    assert peak_bytes < 30e6
