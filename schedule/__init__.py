"""From a graph to a schedule: choose kernels, pack, tile, place in memory, and check."""

from cortex_m.schedule.planning import BudgetError, schedule_graph
from cortex_m.schedule.statements import Schedule

__all__ = ["BudgetError", "Schedule", "schedule_graph"]
