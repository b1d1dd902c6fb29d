from hypothesis import given
from hypothesis import strategies as st

from portfolio.scheduler.fair_share import FairQueue
from portfolio.scheduler.model import Execution

OPERATIONS = st.tuples(
    st.sampled_from(["add", "add", "take", "remove", "serve"]), st.integers(0, 3), st.integers(0, 1)
)


@given(st.lists(OPERATIONS, min_size=30, max_size=300))
def test_first_execution_has_minimum_rank(operations):
    usage, queued_executions = dict.fromkeys("0123", 0), []

    def get_rank(execution):
        return -execution.priority, usage[execution.client], 0.0, execution.id

    queue = FairQueue(get_rank)
    for index, (operation, client, priority_or_usage) in enumerate(operations):
        if operation == "add":
            queued_executions.append(Execution(index, None, str(client), priority_or_usage, 0.0))
            queue.add_execution(queued_executions[-1])
        elif operation == "serve":
            usage[str(client)] = priority_or_usage
        elif queued_executions:
            execution = (
                queue.get_first_execution()
                if operation == "take"
                else queued_executions[client % len(queued_executions)]
            )
            assert operation == "remove" or execution is min(queued_executions, key=get_rank)
            queued_executions.remove(execution)
            assert queue.remove_execution(execution)
        assert len(queue) == len(queued_executions)


def test_single_job_clients_are_ranked_a_linear_number_of_times():
    ranked_executions = []
    queue = FairQueue(lambda execution: ranked_executions.append(execution) or (0, 0, 0.0, execution.id))
    for index in range(1000):
        queue.add_execution(Execution(index, None, str(index), 0, 0.0))
    while queue:
        queue.remove_execution(queue.get_first_execution())
    assert len(ranked_executions) < 5000
