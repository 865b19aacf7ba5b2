import pytest

from cortex_m.tests.random_graphs import check_graph


@pytest.mark.parametrize("seed", range(30))
def test_a_random_graph_matches_float_and_the_device(seed):
    check_graph(seed)
