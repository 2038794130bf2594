"""Puts our thread count under threadpoolctl's control. It has no entry points, so a library must
register itself, which importing this does."""

import sys

from threadpoolctl import LibController, register

from .threads import MAX_THREADS, get_num_threads, set_num_threads


class Controller(LibController):  # type: ignore[misc]
    user_api = internal_api = "stridewise"
    filename_prefixes = ("_baseline.",)  # which is loaded on every machine
    check_symbols = ("stridewise_thread_pool",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        set_num_threads(max(1, min(num_threads, MAX_THREADS)))

    def get_version(self) -> str:
        return str(sys.modules["stridewise"].__version__)


register(Controller)
