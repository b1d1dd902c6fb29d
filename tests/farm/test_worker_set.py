from hypothesis import given
from hypothesis import strategies as st

from portfolio.config import Farm
from portfolio.farm.worker_set import RETRY_SECONDS, ScalingPlan, WorkerSet

FARM = Farm(min_workers=1, max_workers=3, cores=4, idle_seconds=60, start_seconds=600)


def make_worker(name, jobs=0, draining=False, cores=4):
    return {"name": name, "jobs": jobs, "draining": draining, "cores": cores}


def test_scale_up_covers_unmet_core_demand():
    external_workers = [make_worker("local", cores=8), make_worker("draining", draining=True)]
    start_counts = [
        len(WorkerSet(FARM, 15).plan_scaling(core_demand, external_workers, 0).start)
        for core_demand in (0, 12, 13, 999)
    ]
    assert start_counts == [1, 1, 2, 3]


def test_scale_down_retires_queued_then_idle_workers():
    worker_set = WorkerSet(FARM, 15)
    busy_worker, idle_worker, queued_worker = worker_set.plan_scaling(12, [], 0).start
    workers = [make_worker(busy_worker, jobs=1), make_worker(idle_worker)]
    assert worker_set.plan_scaling(1, workers, 59) == ScalingPlan()
    assert worker_set.plan_scaling(1, workers, 61) == ScalingPlan(retire=[queued_worker, idle_worker])
    # The idle worker received a job just before it started draining.
    assert worker_set.plan_scaling(
        2, [workers[0], make_worker(idle_worker, 1, draining=True)], 500
    ) == ScalingPlan(release=[queued_worker])
    assert worker_set.plan_scaling(1, workers[:1], 501) == ScalingPlan(release=[idle_worker])


def test_draining_or_unregistered_worker_is_replaced():
    for list_workers, timeout in [(lambda name: [], 600), (lambda name: [make_worker(name)], 30)]:
        worker_set = WorkerSet(FARM, 15)
        (name,) = worker_set.plan_scaling(0, [], 0).start
        worker_set.plan_scaling(0, list_workers(name), 0)
        assert worker_set.plan_scaling(0, [], timeout - 1) == ScalingPlan()
        plan = worker_set.plan_scaling(0, [], timeout)
        assert (plan.release, len(plan.start)) == ([name], 1)
    assert len(worker_set.plan_scaling(0, [make_worker(plan.start[0], 1, draining=True)], 31).start) == 1


def test_scale_up_backs_off_after_failure():
    worker_set = WorkerSet(FARM, 15)
    worker_set.remove_worker(worker_set.plan_scaling(0, [], 0).start[0], failed=True, now=0)
    assert [len(worker_set.plan_scaling(0, [], now).start) for now in (1, RETRY_SECONDS)] == [0, 1]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 100), st.randoms()), max_size=20))
def test_worker_count_stays_in_bounds_and_registered_workers_are_kept(scaling_steps):
    worker_set, now = WorkerSet(FARM, 15), 0
    for core_demand, seconds, rng in scaling_steps:
        registered = [name for name in worker_set.members if rng.random() < 0.8]
        workers = [make_worker(name, rng.randrange(2), rng.random() < 0.2) for name in registered]
        plan = worker_set.plan_scaling(core_demand, workers, now := now + seconds)
        assert FARM.min_workers <= len(worker_set.members) <= FARM.max_workers
        assert not set(plan.release) & set(registered)
        assert not any(worker["jobs"] for worker in workers if worker["name"] in plan.retire)
