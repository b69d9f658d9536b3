"""States of earlier format versions, brought to the present one."""

from collections.abc import Callable

from entroscale._core.state import State


def _to_version_2(state: State) -> State:
    """A command's preparation of the rows moved from the saved table into the graph.

    Label spreading gained two parameters, whose defaults would change its answers.
    """
    if "label_distributions" in state:
        return state | {"balance": 0.0, "discount_unlike": False}
    if (steps := state.get("table", {}).pop("preparation", None)) is None:
        return state
    return state | {"steps": steps, "feature_names": steps["columns"]}


_UPGRADES: list[Callable[[State], State]] = [_to_version_2]
FORMAT_VERSION = len(_UPGRADES) + 1


def migrated(state: State, version: int) -> State:
    """Give the state that the present version would have saved."""
    for upgrade in _UPGRADES[version - 1 :]:
        state = upgrade(state)
    return state
