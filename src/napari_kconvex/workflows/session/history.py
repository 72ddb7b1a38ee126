"""The states that a session has been in, for undo and redo."""

from dataclasses import dataclass, replace

from napari_kconvex.workflows.session.state import State

MOST_STEPS, MOST_BYTES, FEWEST_STEPS = 100, 200e6, 10


@dataclass(frozen=True, eq=False)
class History:
    """A line of states and the place in it. States share what an edit left alone, and the oldest are dropped."""

    states: tuple[State, ...]
    at: int = 0
    costs: tuple[int, ...] = (0,)

    @property
    def state(self) -> State:
        return self.states[self.at]

    def pushed(self, state: State) -> "History":
        """Return the history with one more step, and nothing to redo."""
        end = self.at + 1
        return History((*self.states[:end], state), end, (*self.costs[:end], 0)).amended(state)

    def amended(self, state: State) -> "History":
        """Return the history with `state` in place of the present one."""
        states, costs = list(self.states), list(self.costs)
        before = _arrays(states[self.at - 1]) if self.at else {}
        states[self.at] = state
        costs[self.at] = sum(size for key, size in _arrays(state).items() if key not in before)
        first = max(0, self.at - MOST_STEPS)
        while self.at - first > FEWEST_STEPS and sum(costs[first:]) > MOST_BYTES:
            first += 1
        return History(tuple(states[first:]), self.at - first, tuple(costs[first:]))

    def moved(self, steps: int) -> "History":
        return replace(self, at=min(max(self.at + steps, 0), len(self.states) - 1))


def _arrays(state: State) -> dict[int, int]:
    """Return the size of each large array of a state, by the array's identity."""
    sizes: dict[int, int] = {}
    for each in state.objects:
        prompts = each.prompts
        masks = (mask for by_id in (prompts.masks, prompts.painted, prompts.erased) for _, mask in by_id.values())
        arrays = (*(part.patch for part in each.result.parts), *masks, *prompts.strokes.values(), prompts.background)
        sizes |= {id(array): array.nbytes for array in arrays}
    return sizes
