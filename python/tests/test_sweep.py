import os
import signal
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import distributed
import pytest

import tensim

VARY = {"nbin.size": "16KiB..128KiB:x2", "dram.channels": [1, 2, 4], "m": range(64, 257, 64)}


class Eventful(Executor):
    """Hands tasks on to another executor, and calls `event` once `after` of them are done."""

    def __init__(self, executor, after, event):
        self.executor, self.after, self.event, self.futures = executor, after, event, []

    def submit(self, *task):
        if len(self.futures) == 2 * self.after:
            for future in self.futures[: self.after]:
                future.result()
            self.event()
        self.futures.append(self.executor.submit(*task))
        return self.futures[-1]


def test_rows_are_separate_runs(dense):
    table = tensim.sweep(dense, {"dram.size": ["1GiB", "1KiB"], "m": [32]}, "diannao")
    ran, failed = table.rows
    machine = tensim.Machine("diannao", {"dram.size": "1GiB"})
    report = tensim.compile(dense, machine, defines={"m": 32}).run().report
    assert (ran["cycles"], ran["energy_pj"]) == (report.cycles, report.energy_pj)
    assert (ran["dram.size"], ran["m"], ran["pareto"], ran["reason"]) == ("1GiB", "32", True, None)
    assert failed["cycles"] is None and failed["reason"]
    assert list(table.to_frame().columns) == list(ran)
    assert table._repr_html_().startswith("<iframe")


def test_the_table_is_the_commands(dense, command):
    table = tensim.sweep(dense, {"nbin.size": "16KiB..1MiB:x2"})
    line = ["sweep", dense, "--vary", "nbin.size=16KiB..1MiB:x2"]
    assert table.to_csv() == command(*line, "--csv", "-")
    assert str(table) == command(*line)
    assert all(note in str(table) for _, note in table.notes) and table.notes


def test_points_over_a_limit_are_infeasible(dense):
    report = tensim.compile(dense).run().report
    vary = {"dram.channels": [2, 8], "clock": ["1GHz", "4GHz"]}
    table = tensim.sweep(dense, vary, max_area=report.area_mm2, max_power=report.power_w)
    ran, hot, *large = table.rows
    assert (ran["area_mm2"], ran["power_w"]) == (report.area_mm2, report.power_w)
    assert "the power is" in hot["reason"] and all("the area is" in it["reason"] for it in large)
    with pytest.raises(tensim.InputError, match="positive"):
        tensim.sweep(dense, vary, max_area=float("nan"))


def test_mistakes_are_errors_and_not_rows(dense):
    with pytest.raises(tensim.InputError, match=r"nbin\.size|`size`"):
        tensim.sweep(dense, {"nbin.sise": ["64KiB"]})
    with pytest.raises(TypeError, match="a list or a string"):
        tensim.sweep(dense, {"m": 4})


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_an_executor_gives_the_same_table(dense, kind):
    with kind(2) as executor:
        assert tensim.sweep(dense, VARY, executor=executor).rows == tensim.sweep(dense, VARY).rows


def test_workers_read_a_changed_file_again(dense, tmp_path):
    source = tmp_path / "layer.arr"
    with ThreadPoolExecutor(1) as executor:
        for text in [dense.read_text(), dense.read_text().replace("k = 512", "k = 64")]:
            source.write_text(text)
            table = tensim.sweep(source, {"m": [8]}, executor=executor)
            assert table.rows == tensim.sweep(source, {"m": [8]}).rows


def test_a_sweep_that_failed_resumes(dense, tmp_path, monkeypatch):
    def fail():
        raise KeyboardInterrupt

    csv = tmp_path / "dense.csv"
    monkeypatch.setattr("tensim._sweep._IN_FLIGHT", 1)
    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(KeyboardInterrupt):
            tensim.sweep(dense, VARY, csv=csv, executor=Eventful(executor, 5, fail))
        assert len(csv.read_text().splitlines()) == 1 + 10
        rest = Eventful(executor, 100, fail)
        tensim.sweep(dense, VARY, csv=csv, executor=rest)
    assert len(rest.futures) == 48 - 10
    assert csv.read_text() == tensim.sweep(dense, VARY).to_csv()


def test_a_dask_cluster_may_lose_a_worker(dense):
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        address, victim = min(client.run(os.getpid).items())
        executor = Eventful(client.get_executor(), 10, lambda: os.kill(victim, signal.SIGKILL))
        table = tensim.sweep(dense, VARY, executor=executor)
        assert address not in client.nthreads()
    assert len(executor.futures) == 48
    assert table.to_csv() == tensim.sweep(dense, VARY).to_csv()
