"""`doctor` on a real cluster."""

import lab


def findings(subject):
    return "\n".join(f"{f['verdict']} {f['topic']}: {f['text']}" for f in subject["findings"])


def test_each_job_gets_a_verdict_and_nothing_is_written(cluster, proxy, agent):
    cluster.add_nodes(4)
    cluster.create(lab.indexed_job("bert", 3, annotations={"gputide/max": "6"}))
    cluster.create(lab.deployment("tight", 1, annotations={"gputide/max": "1"}))
    cluster.create(lab.deployment("typo", 9, gpus=2, annotations={"gputide/mix": "1"}))
    cluster.create(lab.deployment("owned", 2, gpus=0))
    cluster.create({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
                    "metadata": {"name": "scaler"},
                    "spec": {"maxReplicas": 4, "scaleTargetRef": {
                        "apiVersion": "apps/v1", "kind": "Deployment", "name": "owned"}}})
    top = cluster.wait_running("bert", 3)[2]["metadata"]["name"]
    agent.write("prices.csv", "instance_type,price,on_demand\ng5.xlarge,0.4,1.0\n")
    agent.configure({
        "mode": "enforce", "kubernetes": cluster.config(proxy.url),
        "prices": [{"provider": "file", "path": "prices.csv"}],
        "gpu": {"provider": "prometheus", "url": f"http://127.0.0.1:{lab.free_port()}"},
        "policies": [{"name": "research", "selector": "team=research", "min": 2, "max": 8},
                     {"name": "shadowed", "selector": "team", "max": 8},
                     {"name": "misspelt", "selector": "team=reserch", "max": 8}]})

    text = agent.spawn("doctor", "bert")
    report = agent.json("doctor", status=1)
    setup = findings(report)
    assert "ok kubernetes: 4 nodes (4 spot) with 4 GPUs" in setup
    assert "ok permissions: all" in setup and "problem gpu" in setup
    assert "shadowed selects no job, as earlier" in setup and "misspelt selects no job" in setup
    jobs = {job["job"].split("/")[2]: findings(job) for job in report["jobs"]}
    assert "from 2 to 6 (policy 2 to 8" in jobs["bert"] and f"(now {top})" in jobs["bert"]
    assert "problem bounds: no size meets every limit" in jobs["tight"]
    assert "size of 9 is not allowed" in jobs["typo"] and "gputide/mix" in jobs["typo"]
    assert "problem other-writer" in jobs["owned"] and "scaler" in jobs["owned"]

    assert text.wait() == 1
    assert "/bert (policy research)" in text.log() and "/tight" not in text.log()
    assert not proxy.writes()
    assert not list(agent.state_dir.iterdir())


def test_a_dry_run_is_told_what_enforcing_will_need(cluster, agent):
    cluster.add_nodes(2)
    cluster.create(lab.indexed_job("bert", 2))
    cluster.wait_running("bert", 2)
    agent.configure({"kubernetes": cluster.config(),
                     "policies": [{"name": "p", "selector": "team=research", "max": 8}]})
    assert 'enough for a dry run; after setting mode = "enforce"' in agent.cli("doctor").stdout


def test_a_cluster_that_cannot_be_reached_is_a_problem_with_a_mend(agent):
    path = agent.folder / "kubeconfig"
    agent.configure({"kubernetes": {"kubeconfig": str(path)},
                     "policies": [{"name": "p", "selector": "team=research", "max": 8}]})
    assert f"cannot read {path}" in agent.cli("doctor", status=1).stdout
    lab.write_kubeconfig(path, f"https://127.0.0.1:{lab.free_port()}", {"token": "t"})
    assert "that this host can reach it" in agent.cli("doctor", status=1).stdout


def test_all_is_well_only_while_every_worker_runs(cluster, webhook, agent):
    cluster.add_nodes(3)
    cluster.create(lab.stateful_set("bert", 2))
    cluster.wait_running("bert", 2)
    config = {"mode": "enforce", "kubernetes": cluster.config(),
              "alerts": [{"name": "ops", "url": webhook.url, "secret": webhook.secret}],
              "policies": [{"name": "p", "selector": "team=research", "min": 1, "max": 8}]}
    agent.start(config)
    said = agent.cli("doctor").stdout
    assert "All is well" in said, said

    # With no pod made for it, no worker is Pending.
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "two"},
                    "spec": {"hard": {"pods": "2"}}})
    lab.wait_for(lambda: cluster.get("ResourceQuota", "two")["status"].get("used"),
                 "the quota to be in force")
    cluster.patch("StatefulSet", "bert", {"spec": {"replicas": 3}})
    lab.wait_for(lambda: agent.json("explain", "bert")["size"] == 3, "the new size")
    said = agent.cli("doctor").stdout
    assert "All is well" not in said and "only 2 of 3 run" in said, said
    assert "1 worker is not running" in agent.cli("status").stdout


def test_what_only_the_service_knows_is_told(cluster, agent):
    cluster.add_nodes(1)
    cluster.create(lab.stateful_set("bert", 1, annotations={"gputide/max": "many"}))
    agent.start({"kubernetes": cluster.config(),
                 "alerts": [{"name": "ops", "format": "slack",
                             "url": f"http://127.0.0.1:{lab.free_port()}"}],
                 "policies": [{"name": "p", "selector": "team=research", "max": 8}]})
    lab.wait_for(lambda: any(source["error"] for source in agent.json("status")["sources"]),
                 "a failing receiver")
    setup = findings(agent.json("doctor", status=1))
    assert "warning service: its source alerts/ops is failing" in setup
    assert "warning service: the alert bad-annotation stands on StatefulSet/" in setup
    assert "ok version: the file has the defaults of version 1" in setup and "elastic" in setup


def test_what_would_spoil_a_save_is_named_with_its_fix(cluster, agent):
    def job(name, grace, command):
        manifest = lab.indexed_job(name, 1)
        spec = manifest["spec"]["template"]["spec"]
        spec["terminationGracePeriodSeconds"] = grace
        spec["containers"][0]["command"] = ["sh", "-c", command]
        cluster.create(manifest)
        return cluster.wait_running(name, 1)[0]

    def survival():
        return {job["job"].split("/")[2]: "\n".join(
            line for line in findings(job).splitlines() if " survival: " in line)
            for job in agent.json("doctor")["jobs"]}

    cluster.add_nodes(3)
    job("in-turn", 90, "exec deepspeed --elastic_training t.py")
    job("sound", 90, "exec torchrun --nnodes=1:4 --shutdown-timeout=80 "
                     "--rdzv-conf=last_call_timeout=10 t.py")
    worker = job("frail", 20, "torchrun --nnodes=1:4 --rdzv-conf=last_call_timeout=1 t.py")
    agent.configure({"version": 2, "kubernetes": cluster.config(), "policies": [
        {"name": "p", "selector": "team=research", "on_preemption": "migrate",
         "save_time": "45s"}]})
    found = survival()
    assert found["sound"] == "ok survival: its workers have 1m20s to save after SIGTERM"
    assert "ranks one at a time" in found["in-turn"]
    for fix in ("terminationGracePeriodSeconds to 45", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT=45",
                "`exec`", "last_call_timeout=10"):
        assert fix in found["frail"]

    cluster.patch("Node", worker["spec"]["nodeName"],
                  {"metadata": {"labels": {"karpenter.sh/nodepool": "gpu"}}})
    handler = lab.pod("handler", gpus=0)
    handler["metadata"]["labels"] = {"app.kubernetes.io/name": "aws-node-termination-handler"}
    cluster.create(handler)
    found = survival()
    assert "protect_workers" in found["frail"] and "protect_workers" not in found["sound"]
    assert "cordonOnly=true" in found["sound"]
