"""No rule that `rbac` prints is spare: without any one of them, a system test fails.

Most of those failures take a minute, so this is not among the tests that run by default:

    autotools/system-test -n6 tests/system/spare_rules.py
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from lab.roles import rule_name
from operators import karpenter

STORY = "jobs/test_kinds.py::test_a_job_is_resized_and_never_harmed[{}]".format
TRAP = "jobs/test_kind_traps.py::test_{}".format
LEFT_ALONE = TRAP("jobs_that_must_be_left_alone_say_why_and_disturb_no_other")
BESIDE = TRAP("what_keda_kueue_and_gang_schedulers_keep_beside_a_job_is_read")
STANDBY = "service/test_standby.py::test_a_stopped_leader_that_wakes_makes_no_second_resize"
KUEUE = ("jobs/test_queues.py::"
         "test_a_job_grows_to_its_own_kueue_quota_and_is_given_back_when_stopped"
         "[v1beta1-pods]")

NEEDED_BY = {
    "nodes": STORY("job"),
    "pods": STORY("job"),
    "events": "inputs/test_preemption.py::test_one_loss_is_one_alert_and_one_charge_across_a_crash",
    "pods/eviction":
        "jobs/test_job_safety.py::"
        "test_a_doomed_worker_is_replaced_early_within_its_disruption_budget",
    "pods/log": "inputs/test_logs.py::test_progress_is_read_from_whichever_worker_prints_it",
    "resourcequotas":
        "jobs/test_sharing.py::test_fit_keeps_to_a_quota_and_is_careful_with_what_it_cannot_model",
    "customresourcedefinitions.apiextensions.k8s.io":
        TRAP("a_kind_is_found_when_its_crd_arrives_and_dropped_when_it_leaves"),
    "leases.coordination.k8s.io": STANDBY,
    "leases.coordination.k8s.io:gputide": STANDBY,
    **{f"{plural}.resource.k8s.io":
       "jobs/test_counting.py::test_claimed_gpus_are_costed_and_reported"
       for plural in ("deviceclasses", "resourceslices", "resourceclaimtemplates",
                      "resourceclaims")},
    "jobs.batch": STORY("job"),
    "statefulsets.apps": STORY("statefulset"),
    "deployments.apps": STORY("deployment"),
    "pytorchjobs.kubeflow.org": STORY("pytorchjob"),
    "tfjobs.kubeflow.org": STORY("tfjob"),
    "paddlejobs.kubeflow.org": STORY("paddlejob"),
    "mpijobs.kubeflow.org": STORY("mpijob-v2beta1"),
    "trainingjobs.kai.alibabacloud.com": STORY("et-by-count"),
    "scaleouts.kai.alibabacloud.com": STORY("et-by-count"),
    "scaleins.kai.alibabacloud.com": STORY("et-by-count"),
    "scaleouts/status.kai.alibabacloud.com": STORY("et-by-count"),
    "scaleins/status.kai.alibabacloud.com": STORY("et-by-count"),
    "trainingjobs.paddlepaddle.org": STORY("edl"),
    "jobs.batch.volcano.sh": STORY("volcano"),
    "elasticjobs.elastic.iml.github.io": STORY("dlrover"),
    "scaleplans.elastic.iml.github.io": STORY("dlrover"),
    "jobsets.jobset.x-k8s.io": STORY("jobset"),
    "rayclusters.ray.io": STORY("raycluster"),
    "rayjobs.ray.io": STORY("rayjob"),
    "trainjobs.trainer.kubeflow.org":
        "jobs/test_kind_restarts.py::test_a_job_migrates_whole[trainjob]",
    "horizontalpodautoscalers.autoscaling": LEFT_ALONE,
    "podgroups.scheduling.volcano.sh": LEFT_ALONE,
    "podgroups.scheduling.x-k8s.io": BESIDE,
    "podgroups.scheduling.sigs.k8s.io": BESIDE,
    "scaledobjects.keda.sh": BESIDE,
    "workloads.kueue.x-k8s.io": BESIDE,
    "localqueues.kueue.x-k8s.io": KUEUE,
    "clusterqueues.kueue.x-k8s.io": KUEUE,
    "cohorts.kueue.x-k8s.io": KUEUE,
    "queues.scheduling.volcano.sh":
        "jobs/test_queues.py::test_a_job_grows_to_the_capability_of_its_volcano_queue",
}

# Verbs that a feature adds to a rule above.
VERB_NEEDED_BY = {
    f"pods={verb}":
        "jobs/test_reservations.py::test_three_pods_wait_and_the_job_keeps_four_nodes_of_four"
    for verb in ("create", "delete")}
ADOPTION = "jobs/test_placeholders.py::test_a_restarted_agent_adopts_a_placeholder_and_protects"
VERB_NEEDED_BY |= {"jobs.batch=create": ADOPTION, "pods=patch": ADOPTION}
VERB_NEEDED_BY["jobs/status.batch=patch"] = (
    "jobs/test_place.py::test_a_job_of_fixed_size_goes_to_on_demand_and_back[job]")
if karpenter.AVAILABLE:
    VERB_NEEDED_BY["nodeclaims.karpenter.sh=list"] = (
        "jobs/test_real_placeholders.py::test_protection_turns_a_drain_into_a_migration[drift]")
    VERB_NEEDED_BY["nodepools.karpenter.sh=list"] = (
        "jobs/test_real_money.py::test_a_shrink_empties_a_node_and_names_the_setting_that_keeps_it")


def test_every_rule_of_the_fullest_role_is_tried(agent):
    agent.configure({"mode": "enforce", "lease": {}, "progress": {"logs": True}, "policies": [
        {"name": "p", "selector": "team=research", "min": 1, "max": 4, "growth": "fit",
         "on_preemption": "replace"}]})
    assert {rule_name(rule) for item in agent.json("rbac")["kubernetes"]["items"]
            for rule in item.get("rules", [])} == set(NEEDED_BY)


@pytest.mark.parametrize("rule", NEEDED_BY | VERB_NEEDED_BY)
def test_a_test_fails_without(rule):
    test = Path(__file__).parent / (NEEDED_BY | VERB_NEEDED_BY)[rule]
    printed = subprocess.run([sys.executable, "-m", "pytest", "-q", test], text=True,
                             env={**os.environ, "GPUTIDE_WITHOUT_RULE": rule},
                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    assert f"left out the rule for {rule}\n" in printed and "\n1 failed in " in printed, printed
    print(next(line for line in printed.splitlines() if line.startswith("E "))[:200])
