"""When a process should load or compile a quicker kernel.

Compiling one takes seconds, and even loading one takes longer than a small table's whole search. So a process first
spends some cycles on making do without.
"""

from importlib import import_module

from nearkin.jit import is_compiled

_BEFORE_LOADING, _BEFORE_COMPILING = 1e7, 3e9
_BEFORE_LOADING_FOR_ONE_JOB = 5e8  # What loading costs, where no later job will share it.


class Thrift:
    def __init__(self) -> None:
        self.spent = 0.0
        self.one_job = False  # Whether this process does one job and ends, as a command does.

    def allows(self, module: str, kernel: str, cost: float) -> bool:
        """Whether to use a kernel, rather than spend `cost` more without it. Its module is imported only if need be."""
        self.spent += cost
        if self.spent > _BEFORE_COMPILING:
            return True
        loading = _BEFORE_LOADING_FOR_ONE_JOB if self.one_job else _BEFORE_LOADING
        return self.spent > loading and is_compiled(getattr(import_module(f"nearkin.search.{module}"), kernel))


thrift = Thrift()
