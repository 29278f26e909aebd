"""How many threads a worker may run."""

import sys


def threads_for_share() -> int | None:
    """None outside a Ray worker.

    Ray only reserves CPUs, so by default each worker would start a thread for every core. The share
    is rounded down, as threads that wait for each other lose more than a part of a core gives.
    """
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    if context.worker.mode != ray.WORKER_MODE:
        return None
    return max(1, int(context.get_assigned_resources().get("CPU", 0)))
