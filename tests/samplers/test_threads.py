import pytest

from bnode_stan.samplers import threads


@pytest.mark.parametrize(("shared_cost", "shares"), [(0.6, True), (1.7, False)])
def test_work_is_shared_only_if_that_is_faster(monkeypatch, shared_cost, shares):
    clock, shared = [0.0], []
    pool = threads.Workers(2)

    def square(x, cost=1.0):
        clock[0] += 0.001 * cost
        return x * x

    def share(function, column):
        shared.append(column)
        return [function(x, shared_cost) for x in column]

    monkeypatch.setattr(threads.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(pool, "share", share)
    for _ in range(1000):
        assert pool.map(square, range(8)) == [x * x for x in range(8)]
    assert 900 < len(shared) < 1000 if shares else 0 < len(shared) < 100
