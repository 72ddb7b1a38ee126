"""A widget's ties to the viewer, which are cut together when it closes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer


class Connections(ExitStack):
    """`close` undoes every connection, so that a closed widget neither acts nor stays in memory."""

    def connect(self, emitter: Any, callback: Callable[..., Any]) -> None:
        emitter.connect(callback)
        self.callback(emitter.disconnect, callback)

    def append(self, callbacks: list[Any], callback: Callable[..., Any]) -> None:
        callbacks.append(callback)
        self.callback(callbacks.remove, callback)

    def bind(self, owner: ViewerModel | Layer, keys: Mapping[str, Callable[..., Any]]) -> None:
        """Bind keys on a viewer or a layer. On closing, what they did before comes back."""
        before = dict(owner.keymap)
        for key, action in keys.items():
            owner.bind_key(key, _command(action), overwrite=True)
        mine = {key: command for key, command in owner.keymap.items() if before.get(key) is not command}

        def unbind() -> None:
            for key, command in mine.items():
                if owner.keymap.get(key) is command:
                    owner.bind_key(key, before.get(key), overwrite=True)

        self.callback(unbind)


def _command(action: Callable[[], Any]) -> Callable[[Any], None]:
    def command(_: Any) -> None:
        action()

    return command
