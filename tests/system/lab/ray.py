"""A real Ray head and autoscaler, whose worker nodes are local processes."""

import json
import os
from pathlib import Path
from typing import Any, Callable
from urllib.request import ProxyHandler, build_opener

from .locate import Unavailable, find_program
from .process import Process, free_port, scratch_folder

_NODE = {"object_store_memory": 80 * 2**20}


class RayHead:
    """Workers have one CPU each, and leave after `idle_seconds` without work."""

    def __init__(self, idle_seconds: float):
        ray = Path(find_program("ray"))
        folder = scratch_folder("ray")
        port, dashboard = free_port(), free_port()
        self.url = f"http://127.0.0.1:{dashboard}"
        self.gcs = f"127.0.0.1:{port}"
        self._workers: list[Process] = []
        self._open = build_opener(ProxyHandler({})).open
        # Without a file of this name, the dashboard asks the clouds' metadata services where it is.
        config = folder / "ray_bootstrap_config.yaml"
        config.write_text(json.dumps({
            "cluster_name": "lab", "max_workers": 3, "idle_timeout_minutes": idle_seconds / 60,
            "provider": {"type": "fake_multinode", "gcs_address": f"127.0.0.1:{port}",
                         "use_node_id_as_ip": True,
                         "disable_node_updaters": True, "disable_launch_config_check": True},
            "head_node_type": "ray.head.default", "upscaling_speed": 1.0, "auth": {}, "docker": {},
            "available_node_types": {
                "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
                "worker": {"resources": {"CPU": 1, **_NODE}, "node_config": {},
                           "min_workers": 0, "max_workers": 3}},
            "file_mounts": {}, "cluster_synced_files": [], "file_mounts_sync_continuously": False,
            **{key: [] for key in ("initialization_commands", "setup_commands", "rsync_exclude",
                                   "head_setup_commands", "worker_setup_commands", "rsync_filter",
                                   "head_start_ray_commands", "worker_start_ray_commands")}}))
        env = {"PATH": f"{ray.parent}{os.pathsep}{os.defpath}", "HOME": str(folder),
               "RAY_FAKE_CLUSTER": "1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
               "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_memory_monitor_refresh_ms": "0",
               "RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0",
               # On a loaded machine, Ray would take its own slow processes for dead.
               "RAY_agent_register_timeout_ms": "300000", "RAY_enable_metrics_collection": "0",
               "RAY_health_check_failure_threshold": "100", "AUTOSCALER_HEARTBEAT_TIMEOUT_S": "300",
               "RAY_worker_register_timeout_seconds": "300"}
        # `ray stop` ends processes by name; a PID namespace ends exactly this head's.
        isolate = [find_program("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
        if os.getuid():
            isolate.append("--map-root-user")
        if Process([*isolate, "true"], folder / "unshare.log").wait():
            raise Unavailable("Ray needs a PID namespace, which this kernel does not allow")
        self._ray, self._env, self._isolate = ray, env, isolate
        self._process = Process(
            [*isolate, ray, "start", "--head", "--block", "--num-cpus=0", "--num-gpus=0",
             "--disable-usage-stats", "--node-ip-address=127.0.0.1", f"--port={port}",
             f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={free_port()}",
             f"--dashboard-agent-grpc-port={free_port()}", f"--metrics-export-port={free_port()}",
             f"--runtime-env-agent-port={free_port()}",
             f"--ray-client-server-port={free_port()}", f"--temp-dir={folder}",
             f"--object-store-memory={_NODE['object_store_memory']}",
             f"--autoscaling-config={config}"], folder / "ray.log", env)
        self._process.wait_until(lambda: self.get("/api/v0/nodes")["data"]["result"]["result"])

    def get(self, path: str) -> Any:
        with self._open(self.url + path, timeout=60) as reply:
            return json.load(reply)

    def nodes(self, state: str = "ALIVE") -> list[Any]:
        """Without the head."""
        nodes = self.get("/api/v0/nodes")["data"]["result"]["result"]
        return [node for node in nodes if node["state"] == state and not node["is_head_node"]]

    def workers(self) -> int:
        return len(self.nodes())

    def join(self, pod: str) -> None:
        """Adds a worker as KubeRay starts one. It has a resource named after the pod."""
        env = {**self._env, "RAY_CLOUD_INSTANCE_ID": pod}
        del env["RAY_FAKE_CLUSTER"]
        # `ray start --address` would look for a route to the outside, to learn its own address.
        options = {**_NODE, "gcs_address": self.gcs, "node_ip_address": "127.0.0.1", "num_cpus": 1,
                   "resources": {pod: 1}, "dashboard_agent_listen_port": free_port()}
        script = ("import signal; from ray._private import node, parameter; "
                  f"worker = node.Node(parameter.RayParams(**{options})); signal.pause()")
        self._workers.append(Process([*self._isolate, self._ray.with_name("python"), "-c", script],
                                     scratch_folder("ray-worker") / "ray.log", env))
        self._workers[-1].wait_until(
            lambda: any(pod in node["resources_total"] for node in self.nodes()))

    def drive(self, script: str) -> Process:
        """Runs Python that is connected to the cluster."""
        connect = f"import ray; ray.init(address='{self.gcs}', _node_ip_address='127.0.0.1')\n"
        self._workers.append(Process([self._ray.with_name("python"), "-uc", connect + script],
                                     scratch_folder("ray-driver") / "driver.log", self._env))
        return self._workers[-1]

    def wait_until(self, ready: Callable[[], object]) -> None:
        """Fails at once, with Ray's output, if the head ends."""
        self._process.wait_until(ready)

    def close(self) -> None:
        for process in (*self._workers, self._process):
            process.kill()
