import os
import shutil
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.support import ROOT, wait_for
from tests.support.bowl import Bowl
from tests.support.work import loop_plan, run
from tuner import Categorical, TunerError
from tuner.workers import shared_work
from tuner.workers.calls import Call, is_abandoned
from tuner.workers.pool import Pool


def call(pool, method):
    return pool.run_all({"": Call(method, ())})[""]


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_each_fault_costs_its_own_trial_only():
    reasons = {
        None: None,
        "raises": "ValueError: no such luck",
        "nan": "The score was nan",
        "hangs": "time limit of 2 s",
        "segfaults": "SIGSEGV",
        "is_killed": "memory ran out",
        "allocates_too_much": "MemoryError",
    }
    space = {"fault": Categorical(reasons.keys())}
    study = run(Pool(Bowl(), 2), loop_plan(space), step_timeout=2)
    assert study.best.params == {"fault": None}
    errors = {trial.params["fault"]: trial.error for trial in study.trials if trial.error}
    assert {fault: reasons[fault] in error for fault, error in errors.items()} == dict.fromkeys(
        list(reasons)[1:], True
    )


def test_a_fit_is_stopped_at_the_memory_limit():
    with Pool(Bowl(), 1, memory_limit=400 * 2**20) as pool:
        assert "memory limit of 400 MB" in call(pool, Bowl.grows).reason


def test_a_fit_that_is_abandoned_can_end_itself_and_so_keep_its_process():
    with Pool(Bowl(), 1) as pool:
        pid = call(pool, lambda work: os.getpid())
        pool.start("unwanted", Call(Bowl.works_until_abandoned, ()))
        assert pool.collect(0.1) == []
        pool.abandon("unwanted")
        assert call(pool, lambda work: (os.getpid(), is_abandoned())) == (pid, False)


def test_from_a_background_thread_workers_are_used_with_one_thread_each_and_stay_warm():
    def threads():
        with Pool(Bowl(), 1) as pool:
            return call(pool, Bowl.threads)

    with ThreadPoolExecutor(1) as background:
        pid, counts = background.submit(threads).result()
    assert pid != os.getpid()
    assert counts == {"blas": 1, "openmp": 1}
    assert threads()[0] == pid


def test_a_worker_that_is_still_loading_holds_up_no_pool_and_serves_a_later_one(tmp_path):
    class Loaded:
        def __del__(self):
            (tmp_path / "unloaded").touch()

    def load_slowly():
        (tmp_path / "loading").touch()
        wait_for((tmp_path / "go on").exists)
        return Loaded()

    class Slow:
        def __reduce__(self):
            return load_slowly, ()

    def workers_of(size):
        with Pool("work", size) as pool:
            wait_for(lambda: pool.collect(0.1) or pool.idle == size)
            calls = dict.fromkeys(range(size), Call(lambda work: (os.getpid(), work), ()))
            return set(pool.run_all(calls).values())

    [slow] = workers_of(1)
    with Pool(Slow(), 1):
        wait_for((tmp_path / "loading").exists)
    assert workers_of(1) != {slow}
    (tmp_path / "go on").touch()
    wait_for((tmp_path / "unloaded").exists)
    assert slow in workers_of(2)


def test_a_worker_that_died_while_idle_is_not_blamed_on_the_next_fit():
    with Pool(Bowl(), 1) as pool:
        pid = call(pool, Bowl.threads)[0]
        process = psutil.Process(pid)
        process.kill()
        wait_for(lambda: is_gone(process))
        assert call(pool, Bowl.threads)[0] != pid


def test_a_fit_is_sent_again_if_its_worker_dies_before_reading_it():
    with Pool(Bowl(), 1) as pool:
        process = psutil.Process(call(pool, Bowl.threads)[0])
        process.suspend()
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        pool.start("next", Call(Bowl.threads, ()))
        process.kill()
        ((key, answer),) = wait_for(lambda: pool.collect(1))
        assert (key, answer[0] != process.pid) == ("next", True)


def test_work_that_cannot_be_loaded_ends_the_run_with_the_reason():
    class Unloadable:
        def __reduce__(self):
            return int, ("nonsense",)

    with Pool(Unloadable(), 1) as pool, pytest.raises(TunerError, match=r"cannot load.*nonsense"):
        call(pool, Bowl.threads)


def test_arrays_are_mapped_and_a_workers_changes_stay_its_own():
    folder = shared_work.write({"X": np.arange(1000.0)})
    mapped = shared_work.read(folder)["X"]
    assert not mapped.flags.owndata
    mapped[:] = 0
    assert shared_work.read(folder)["X"][-1] == 999
    shared_work.remove(folder)
    assert not folder.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's lists of mapped files.")
@pytest.mark.parametrize("is_kept", [False, True])
def test_the_data_is_removed_where_a_mapped_file_cannot_be(monkeypatch, tmp_path, is_kept):
    """That is how Windows behaves. If a fit has kept the arrays, its worker has to end first."""

    def remove_unless_mapped(folder, **options):
        if not any(str(folder) in each.path for each in mapped_files()):
            remove(folder, **options)

    def mapped_files():
        return worker.memory_maps() if worker.is_running() else []

    def use(work):
        sys.kept_by_a_fit = work if is_kept else None
        return os.getpid()

    remove = shutil.rmtree
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(shutil, "rmtree", remove_unless_mapped)
    with Pool(np.arange(1000.0), 1) as pool:
        worker = psutil.Process(call(pool, use))
    assert (list(tmp_path.iterdir()), is_gone(worker)) == ([], is_kept)


def test_kill_9_leaves_no_worker_and_no_data(processes, tmp_path):
    program = """
        from tests.support.bowl import Bowl
        from tuner.workers.pool import Pool
        from tuner.workers.calls import Call
        pool = Pool(Bowl(), 2)
        while pool.idle < 2:
            pool.collect(1)
        pool.start("hang", Call(Bowl.hangs, ()))
        pool.collect(0.5)
        print("ready", flush=True)
        pool.collect(600)
    """
    environment = {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    parent = processes.python("-c", textwrap.dedent(program), env=environment)
    wait_for(lambda: "ready" in parent.output())
    children = psutil.Process(parent.pid).children()
    assert len(children) >= 2
    assert list(tmp_path.glob("swarm-tuner-*"))
    parent.kill()
    wait_for(lambda: all(map(is_gone, children)))
    assert not list(tmp_path.glob("swarm-tuner-*"))
