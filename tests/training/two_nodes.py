"""A Ray cluster of two nodes with a core each. A line on standard input kills the second."""

import sys
import time

import ray
from ray.cluster_utils import Cluster

report, sys.stdout = sys.stdout, sys.stderr  # Ray prints its own news of the kill.
small = {"num_cpus": 1, "object_store_memory": 200 << 20, "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args=small)
try:
    second = cluster.add_node(**small)
    ray.init(cluster.address, log_to_driver=False)
    print(cluster.address, file=report, flush=True)
    sys.stdin.readline()
    patience = time.monotonic() + 20
    while (idle := ray.available_resources().get("CPU")) and time.monotonic() < patience:
        time.sleep(0.01)
    cluster.remove_node(second, allow_graceful=False)
    print("killed an idle node" if idle else "killed a busy node", file=report, flush=True)
    sys.stdin.read()
finally:
    ray.shutdown()
    cluster.shutdown()
