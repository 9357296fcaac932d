"""The section `habits` of a factor model or a monitor. Without it, they are what the schema tells."""

from nlfa.monitoring.habits import Habits
from nlfa.monitoring.runs import MOST_RESTS, STATE_ROWS, Runs, RunState
from nlfa.persistence.container import Tree
from nlfa.persistence.section import Section
from nlfa.table.schema import Schema


def write_habits(habits: Habits) -> Tree:
    runs = habits.runs
    return {
        "decimals": habits.decimals,
        "possible": habits.bounds,
        "new_state_log_chances": habits.novelty,
        "repeats": habits.repeats,
        "runs": runs
        and {
            "watched": runs.watched,
            "rests": runs.rests,
            "changes": runs.changes,
            "longest": runs.longest,
            "n_rows": runs.n_rows,
            "presents": {
                str(k): {"label": label, "time": time, "columns": columns}
                for k, (label, (time, columns)) in enumerate(runs.states.items())
            },
        },
    }


def read_habits(root: Section, schema: Schema) -> Habits:
    if "habits" not in root:
        return Habits.of_schema(schema)
    section, n, runs = root.section("habits"), schema.own.stop, None
    if "runs" in section:
        part = section.section("runs")
        states = {
            each.value("label", str): RunState(each.number("time"), each.array("columns", STATE_ROWS, n + 1))
            for each in part.numbered("presents").values()
        }
        arrays = part.array("rests", MOST_RESTS, n), part.array("changes", n), part.array("longest", 3, n + 1)
        runs = Runs(part.array("watched", n, dtype=bool), *arrays, part.value("n_rows", int), states)
    if len(repeats := section.array("repeats", None)) not in (0, 2):
        raise ValueError("the ratings' repeats need two numbers")
    arrays = (
        section.array("decimals", n, dtype=int),
        section.array("possible", 2, n),
        section.array("new_state_log_chances", n),
    )
    return Habits(*arrays, repeats, runs)
