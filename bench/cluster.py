"""A Ray cluster of two nodes that can reach nothing but itself.

usage: python -m bench.cluster COMMAND..., which runs the command in a network namespace that has only loopback.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

ON_A_NODE_OF_ITS_OWN = {"num_cpus": 1, "resources": {"seat": 1}}


@contextmanager
def two_nodes() -> Iterator[None]:
    links = json.loads(subprocess.run(["ip", "-json", "link", "show", "up"], capture_output=True, check=True).stdout)
    if [link["ifname"] for link in links if link] != ["lo"]:
        sys.exit("Ray probes the network as it starts, so run this through `python -m bench.cluster`")

    import ray
    from ray.cluster_utils import Cluster

    # A node's second CPU is for the tasks that feed the model.
    node = {"num_cpus": 2, "resources": {"seat": 1}, "object_store_memory": 1 << 30, "node_ip_address": "127.0.0.1"}
    bare = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
    cluster = Cluster(initialize_head=True, head_node_args=node | bare)
    try:
        cluster.add_node(**node, **bare)
        ray.init(cluster.address, logging_level="warning")
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    # With process numbers of its own too, so that no daemon outlives the command.
    unshare = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    os.environ["PATH"] += ":/usr/sbin"
    os.execvp("unshare", [*unshare, "sh", "-c", 'ip link set lo up && "$@"', "sh", *sys.argv[1:]])
