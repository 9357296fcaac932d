"""The running means from which a network goes on learning, and a young stream's rows."""

from nlfa.learning.streaming import EarlyRows, RunningStatistics
from nlfa.model.cost import SufficientStatistics
from nlfa.model.network import Network
from nlfa.persistence.container import Tree
from nlfa.persistence.section import Section


def write_memory(memory: RunningStatistics) -> Tree:
    return {
        "weight": memory.sums.n_rows,
        "observed": memory.sums.counts,
        "cell_squares": memory.sums.xx,
        "hidden_by_cell": memory.sums.hx,
        "hidden_by_hidden": memory.sums.hh,
        "factor_moments": memory.sums.moments,
        "row_cost": memory.sums.row_cost,
        "slope_by_slope": memory.slopes,
        "rows_seen": memory.seen,
        "rows_represented": memory.stands_for,
    }


def read_memory(section: Section, net: Network) -> RunningStatistics:
    sums = SufficientStatistics(
        n_rows=section.number("weight"),
        counts=section.array("observed"),
        xx=section.array("cell_squares"),
        hx=section.array("hidden_by_cell"),
        hh=section.array("hidden_by_hidden"),
        moments=section.array("factor_moments"),
        row_cost=section.number("row_cost"),
    )
    slopes = section.array("slope_by_slope")
    memory = RunningStatistics(sums, slopes, section.number("rows_seen"), section.number("rows_represented"))
    if not memory.fits(net):
        raise ValueError("the running sums do not fit the network")
    return memory


def write_early_rows(early: EarlyRows | None) -> Tree | None:
    return {"rows": early.codes, "dropped": early.dropped} if early else None


def read_early_rows(root: Section, n_columns: int) -> EarlyRows | None:
    if "early_rows" not in root:
        return None
    section = root.section("early_rows")
    return EarlyRows(section.array("rows", None, n_columns), section.value("dropped", int))
