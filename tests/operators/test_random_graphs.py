import pytest

from cortex_m.tests.random_graphs import check_graph

FOUND_BY_LONG_MODE = (
    1002,  # a layer with several results
    1315,  # a constant and a node with the same name
    1701,  # an output that is all bias, far below its layer's range
)


@pytest.mark.parametrize("seed", [*range(16), *FOUND_BY_LONG_MODE])
def test_a_random_graph_matches_float_and_the_device(seed):
    check_graph(seed)


@pytest.mark.parametrize("seed", range(100, 106))
def test_a_random_graph_in_both_widths(seed):
    check_graph(seed, streamable=seed % 2 == 1, wide=True)
