"""Ctrl-C. Each call that is stopped here would otherwise run for hours."""

import pytest

from tests.native.process.test_process import run

PRELUDE = """
import ctypes, os, signal, sys, threading, time
import numpy as np
import stridewise as sw
from stridewise import _native as native

def endless(*row, dtype=np.float32):
    return np.broadcast_to(np.ones(row, dtype), (2**44 // max(np.prod(row, dtype=int), 1), *row))

def zeros_for(source):
    return np.broadcast_to(0, len(source))

def press():
    if sys.platform != "win32":
        return os.kill(os.getpid(), signal.SIGINT)
    # A console delivers Ctrl-C by running this routine on a new thread.
    routine, kernel32 = ctypes.WinDLL("kernelbase").CtrlRoutine, ctypes.windll.kernel32
    kernel32.WaitForSingleObject(kernel32.CreateThread(None, 0, routine, None, 0, None), -1)

def is_stopped(call):
    threading.Timer(0.2, press).start()
    try:
        call()
    except KeyboardInterrupt:
        return True
"""
CALLS = {
    "elements": "sw.index_add(np.zeros(3, 'f'), 0, zeros_for(endless()), endless())",
    "rows": "sw.index_add(np.zeros((3, 512), 'f'), 0, zeros_for(endless(512)), endless(512))",
    "halves": "sw.index_copy(np.zeros(3, 'e'), 0, zeros_for(endless()), endless(dtype='e'))",
    "strips": "sw.scatter_add(np.zeros((3, 64), 'f'), 0, endless(64, dtype=int), endless(64))",
    "statistics": "sw.aggregate(endless(), zeros_for(endless()), 'var', size=1)",
    "median": "sw.aggregate(np.broadcast_to(1.0, (10**7, 10**6)), many, 'median')",
    "top k": "sw.group_topk(endless(), zeros_for(endless()), 2, size=1)",
    "take": "sw.aggregate(np.ones((2, 10**6)), many, size=1, take=many)",
    "Groups": "sw.aggregate(np.ones((2, 10**6)), sw.Groups(many), 'max', take=many)",
}


@pytest.mark.parametrize("threads", [1, 4])
def test_a_call_that_makes_a_new_result_stops(threads):
    checks = "".join(f"assert is_stopped(lambda: {x}), {name!r}\n" for name, x in CALLS.items())
    code = f"sw.set_num_threads({threads})\nmany = np.zeros(10**7, int)\n{checks}"
    assert run(code + "print(sw.index_select(many + 1, 0, many).sum())", PRELUDE) == str(10**7)


@pytest.mark.parametrize("kernel", ["copy", "gather"])
def test_a_kernel_that_only_moves_data_stops(kernel):
    """No such call runs for hours, so the signal comes just as the kernel begins."""
    code = f"""
        source, out = np.ones((2000, 2000)), np.zeros((2000, 2000))
        arguments = (source.T,) if {kernel!r} == "copy" else (source, 0, np.arange(2000))
        steps = lambda: (press(), native.module.{kernel}(out, *arguments))
        signal.signal(signal.SIGINT, lambda *_: None)
        try:
            native.module.call_in_interrupt_scope(steps, True)
        except KeyboardInterrupt:
            print(out.any())
    """
    assert run(code, PRELUDE) == "False"


def test_a_write_in_several_steps_is_finished_first():
    code = """
        steps, reduce = [], native.module.reduce
        native.module.reduce = lambda *a, **k: (steps.append(press()), reduce(*a, **k))
        grid, rows = np.zeros((2000, 1000)), np.arange(2 * 10**6)
        try:
            sw.at(grid)[rows // 1000, rows % 1000].add_(1)
        except KeyboardInterrupt:
            print(len(steps) > 1, (grid == 1).all())
    """
    assert run(code, PRELUDE) == "True True"


def test_a_programs_own_handler_is_called_and_the_call_goes_on():
    code = """
        heard, gather = [], native.module.gather
        signal.signal(signal.SIGINT, lambda *_: heard.append(1))
        native.module.gather = lambda *a, **k: (press(), gather(*a, **k))
        reduce = native.module.reduce
        native.module.reduce = lambda *a, **k: (press(), reduce(*a, **k))
        index, out = np.arange(4 * 10**6), np.zeros(4 * 10**6, int)
        assert (sw.index_select(index, 0, index) == index).all()
        assert (sw.at(out)[index].add_(index) == index).all()
        press()
        print(len(heard))
    """
    assert run(code, PRELUDE) == "3"


def test_another_threads_call_goes_on():
    code = """
        totals, index, done = np.zeros(10**6), np.arange(10**6), threading.Event()
        def add():
            while not done.is_set():
                rounds.append(sw.index_add_(totals, 0, index, np.ones(10**6)).min())
        rounds, other = [], threading.Thread(target=add)
        other.start()
        assert is_stopped(lambda: sw.aggregate(endless(), zeros_for(endless()), size=1))
        assert other.is_alive()
        done.set()
        other.join()
        print((totals == len(rounds)).all())
    """
    assert run(code, PRELUDE) == "True"
