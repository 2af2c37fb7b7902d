"""How the modules here get between the dev runtime and its callers."""

from collections.abc import Callable
from functools import partial
from typing import Any


def around(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a static method with the decorated function, which is given the original first."""

    def install(wrapper: Callable[..., Any]) -> None:
        setattr(owner, name, staticmethod(partial(wrapper, getattr(owner, name))))

    return install
