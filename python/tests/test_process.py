"""The package shares its process: with other threads, with signals, and with `fork`."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import tensim

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they use /proc, fork and signals")
FOREVER = 2**64 - 1


@pytest.fixture(autouse=True)
def hear_ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def threads(process="self"):
    return {task.name for task in Path(f"/proc/{process}/task").iterdir()}


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


def test_another_thread_can_interrupt_an_endless_run(spin):
    program, before = tensim.compile(spin), threads()

    def interrupt():
        # This goes on during the run only if the run has released the GIL.
        wait_until(lambda: threads() - before - {str(threading.get_native_id())})
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        program.run(timing_only=True, max_instructions=FOREVER)
    wait_until(lambda: threads() <= before)
    with pytest.raises(tensim.Fault):
        program.run(max_instructions=10)


def test_ctrl_c_ends_the_command(spin):
    line = [sys.executable, "-m", "tensim", "run", spin, "--max-instructions", str(FOREVER)]
    with subprocess.Popen(line) as child:
        wait_until(lambda: len(threads(child.pid)) > 1)
        child.send_signal(signal.SIGINT)
    assert child.returncode == -signal.SIGINT


def test_the_command_does_not_wait_for_numpy():
    check = "import sys, tensim; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_command_keeps_its_exit_codes(spin):
    def exit_code(*arguments):
        return subprocess.run([sys.executable, "-m", "tensim", *arguments]).returncode

    assert exit_code("run", "absent.arr") == 2
    assert exit_code("run", spin, "--max-instructions", "10") == 3


def large_product(dense):
    return tensim.compile(dense, defines={"m": 1024}).run(threads=2).outputs["y"].tobytes()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own(dense):
    here = large_product(dense)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert pool.submit(large_product, dense).result() == here
