"""The same torchrun jobs meet the same reclaims, under "migrate" and under its rivals."""

import contextlib
import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import lab
import report
from runtime import Runtime
from trial import ARRIVALS, POLICIES, RIVALS, SCRIPTS, WORKERS, Case, Trial


def cases(runs, all_cells):
    """A cell's rivals run side by side, under the same load. The longest cases come first."""
    for run, (a, arrival), (s, script), (w, worker) in product(
            range(runs), enumerate(ARRIVALS), enumerate(SCRIPTS), enumerate(WORKERS)):
        in_square = (a + s + w) % len(WORKERS) == 0
        if in_square or all_cells:
            by_hand = ["by-hand"] * (in_square and arrival == "ready")
            for way in (*RIVALS, "migrate", *by_hand):
                yield Case(script, worker, arrival, way, run)


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def run_all(todo, path, options):
    with contextlib.ExitStack() as stack:
        def keep(thing):
            return stack.enter_context(contextlib.closing(thing))

        cluster = lab.Cluster(keep(lab.ControlPlane(("job", "garbagecollector"))))
        runtime, agent = keep(Runtime(cluster)), keep(lab.Agent())
        if policies := [p for p in POLICIES if any(case.way == p["name"] for case in todo)]:
            agent.start({"version": 2, "mode": "enforce", "kubernetes": cluster.config(),
                         "policies": policies})

        def run(case):
            try:
                result = Trial(case, cluster, runtime).run()
            finally:
                if options.logs:
                    shutil.copytree(runtime.folder(case.name), Path(options.logs, case.name),
                                    dirs_exist_ok=True)
                    Path(options.logs, "gputide.log").write_text(agent.log())
            with path.open("a") as file:
                file.write(json.dumps(result) + "\n")
            print(f"{case.name}: {report.describe(result)}", flush=True)

        with ThreadPoolExecutor(len(todo)) as pool:
            trials = {}
            for case in todo:
                trials[case.name] = pool.submit(run, case)
                time.sleep(options.spacing)
        return {name: error for name, trial in trials.items() if (error := trial.exception())}


def test_a_migrated_job_survives_any_reclaim(pytestconfig):
    options = pytestconfig.option
    path = Path(options.results)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    done = {Case(*map(result.get, Case._fields)) for result in read(path)}
    todo = [case for case in cases(options.runs, options.all_cells)
            if case not in done and re.search(options.only, case.name)]
    print(f"\n{len(todo)} cases to run; {len(done)} are in {path}")
    errors = run_all(todo, path, options) if todo else {}
    results = read(path)
    print(f"\n{report.tables(results)}")

    assert not errors, "these cases gave no result; run again to repeat them"
    assert {r["outcome"] for r in results if r["way"] == "migrate"} <= {"recovered"}
    # Our script trains on the same batch at any size, so a lost or doubled step would show here.
    losses = {}
    for result in (r for r in results if r["script"] == "ours"):
        for _, _, number, _, loss in (line for line in result["log"] if line[1] == "step"):
            assert abs(losses.setdefault(number, loss) - loss) < 1e-3
