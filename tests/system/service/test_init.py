"""`gputide init`."""

import lab
from losses import launch


def init(agent, *options, status=0):
    """Saves the result as a user would, and requires it to be valid."""
    agent.config_path.unlink(missing_ok=True)
    result = agent.cli("init", *options, status=status)
    agent.write("gputide.conf", result.stdout)
    assert "warning" not in agent.cli("check").stderr
    return result.stdout, result.stderr


def add_prometheus(cluster, name, port):
    cluster.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
                    "spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": False,
                             "ports": [{"port": port, "targetPort": 9090}]}})


def test_init_and_run_give_an_explained_decision(cluster, prometheus, exporter, agent):
    cluster.add_nodes(4, labels={"karpenter.sh/nodepool": "gpus"})
    launch(cluster, lab.indexed_job("bert", 2), 2)
    exporter.set_job("bert", util=3)
    for job in (lab.indexed_job("plain", 1, labels={"example.com/team": "research"},
                                annotations={"gputide/elastic": None}),
                lab.stateful_set("odd", 1, labels={"run": "7"}),
                lab.stateful_set("bare", 1, labels={"shared": "x"}),
                lab.deployment("web", 1, gpus=0, labels={"shared": "x"})):
        cluster.create(job)
    add_prometheus(cluster, "prometheus", int(prometheus.url.rpartition(":")[2]))
    agent.env["KUBECONFIG"] = str(cluster.kubeconfig)

    config, told = init(agent, "--namespace", cluster.namespace, "--kubeconfig", cluster.kubeconfig)
    assert (f"kubectl --kubeconfig '{cluster.kubeconfig}' -n {cluster.namespace} "
            "port-forward service/prometheus 9090:") in told
    cluster.patch_status("Service", "prometheus",
                         {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}})
    config, told = init(agent, "--namespace", cluster.namespace)
    print(config, told)
    for line in ('provider = "aws"; regions = ["us-west-2"]', f'url = "{prometheus.url}"',
                 "\nplaceholders = ", "protect_workers = true", 'selector = "run=7"',
                 f'"team=research"; namespaces = ["{cluster.namespace}"]', '"research-2"'):
        assert line in config
    managed, others = told.split("cannot be managed yet")
    assert "/bert " in managed and "/odd " in managed and "/web" not in told
    assert "/plain " in others and "gputide/elastic" in others and "no label to select" in others
    assert "gputide run -c gputide.conf" in others

    agent.start()
    explained = agent.json("explain", "bert")
    assert explained["dry_run"] and explained["policy"] == "research" and explained["message"]
    assert "gputide/status" not in cluster.get("Job", "bert")["metadata"]["annotations"]


def test_it_says_what_it_could_not_see(cluster, agent):
    _, told = init(agent, status=1)
    assert "It could not see:\n  The cluster:" in told and "only an outline" in told

    cluster.create(lab.indexed_job("bert", 1))
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list", "watch"]},
             {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["list", "watch"]}]
    path = cluster.config(user={"token": cluster.service_account("few", rules)})["kubeconfig"]
    config, told = init(agent, "--kubeconfig", path)
    assert "Some kinds of job:" in told and "Services, and so Prometheus:" in told
    assert f"{cluster.namespace}/bert" in told and f'kubeconfig = "{path}"' in config

    config, told = init(agent, "--kubeconfig", path, "--context", 'a"; mode = "enforce\n', status=1)
    assert "dry run" in agent.cli("check").stdout
    agent.config_path.unlink()
    assert "not a namespace" in agent.cli("init", "--namespace", "A B", status=2).stderr


def test_a_job_gets_its_teams_policy_before_one_that_also_matches(cluster, agent):
    cluster.create(lab.indexed_job("alpha", 1, labels={"project": "llm"}))
    cluster.create(lab.indexed_job("bert", 1, labels={"project": "llm", "team": "NLP_v1.2"}))
    config, _ = init(agent, "--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace)
    assert config.index('"team=NLP_v1.2"') < config.index('"project=llm"')
