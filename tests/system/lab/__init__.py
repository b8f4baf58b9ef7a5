"""Real peers and stand-ins on loopback, for system tests and benchmarks. See tests/README.md."""

from .agent import Agent
from .browser import Browser
from .cluster import Cluster
from .control_plane import ControlPlane
from .exporter import Exporter
from .kube import ApiError, Kube, Object
from .kubeconfig import write_kubeconfig
from .kubelet import Kubelet
from .libconfig import render_config
from .locate import SOURCE_ROOT, Unavailable, data_path, find_program, gputide_program
from .objects import deployment, indexed_job, node, pod, pod_template, pytorch_job, stateful_set
from .pki import Authority, KeyPair, authority
from .process import Process, free_port, scratch_folder
from .prometheus import Prometheus
from .proxy import FaultProxy, is_watch, is_write
from .roles import apply_roles
from .stub import DROP, HANG, Reply, Request, StubServer
from .waiting import stays, wait_for
from .webhook import WebhookReceiver

__all__ = [
    "Agent", "ApiError", "Authority", "Cluster", "ControlPlane", "DROP", "Exporter", "FaultProxy",
    "HANG", "KeyPair", "Kube", "Kubelet", "Object", "Process", "Prometheus", "Reply", "Request",
    "SOURCE_ROOT", "StubServer", "Unavailable", "WebhookReceiver", "authority", "data_path",
    "deployment", "find_program", "free_port", "gputide_program", "indexed_job", "is_watch",
    "is_write", "node", "pod", "pod_template", "pytorch_job", "render_config", "scratch_folder",
    "stateful_set", "stays", "wait_for", "write_kubeconfig", "apply_roles", "Browser",
]
