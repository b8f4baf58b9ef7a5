"""The benchmark's tables, computed from what the training scripts logged."""

from collections import Counter, defaultdict, namedtuple
from statistics import mean, median

from runtime import WORKER_START
from trial import RIVALS, SAVE_EVERY, SAVE_SECONDS, SIZE, STEP_SECONDS

WAYS = (*RIVALS, "migrate", "by-hand")
STALL = ("Stopping and saving", "Waiting for pods and the rendezvous", "Starting the script")
PARTS = (*STALL, "Steps done again", "Training on fewer workers", "Other")

Measures = namedtuple("Measures", "lost stall restarts redone parts")


def measure(result):
    """`lost` is in worker-seconds. `stall` and `parts` are in seconds of the whole job."""
    log = result["log"]
    steps = [i for i, line in enumerate(log) if line[1] == "step"]
    full_step = median(log[j][0] - log[i][0] for i, j in zip(steps, steps[1:])
                       if j == i + 1 and log[j][3] == SIZE)
    steps = steps[sum(log[i][0] < 0 for i in steps) - 1:]
    parts, redone, best = Counter(), 0, log[steps[0]][2]
    for i, j in zip(steps, steps[1:]):
        (earlier, _, previous, *_), (later, _, number, workers, *_) = log[i], log[j]
        step = full_step + STEP_SECONDS / workers - STEP_SECONDS / SIZE
        if starts := [k for k in range(i, j) if log[k][1] == "began"]:
            stopped, launched = log[starts[0] - 1][0], log[starts[-1]][0] - WORKER_START
            parts.update(dict(zip(STALL, (stopped - earlier, launched - stopped,
                                          later - step - launched))))
        elif previous % SAVE_EVERY == 0 and previous == best:  # an undisturbed job saves here too
            parts["Other"] += later - earlier - step - SAVE_SECONDS
        else:  # Hugging Face may save on a signal in the middle of a step
            parts[STALL[0] if j > i + 1 else "Other"] += later - earlier - step
        parts["Training on fewer workers"] += step - full_step
        redone += number <= best
        best = max(best, number)
    redone += int(best - log[steps[-1]][2])  # still to do when the window closed
    parts["Steps done again"] = redone * full_step
    if result["outcome"] != "recovered":
        parts["Other"] += result["end"] - log[steps[-1]][0]
    restarts = sum(what == "began" and when > 0 for when, what, *_ in log)
    return Measures(SIZE * sum(parts.values()), sum(parts[name] for name in STALL), restarts,
                    redone, parts)


def describe(result):
    m = measure(result)
    return (f"{result['outcome']}; restarts {m.restarts}, steps done again {m.redone}, "
            f"stall {m.stall:.1f} s, lost {m.lost:.0f} worker-seconds")


def survived(result):
    """One that was training but "behind", in size or steps, is charged until the window closed."""
    return result["outcome"] in ("recovered", "behind")


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |"
                     for row in (header, ["---"] * len(header), *rows))


def work_lost(results):
    """The mean by cell and way. A rival's failed runs are left out; those of migrate are not."""
    runs = defaultdict(lambda: defaultdict(list))
    for r in results:
        if survived(r) or r["way"] == "migrate":
            runs[r["script"], r["worker"], r["arrival"]][r["way"]].append(measure(r).lost)
    return {cell: {way: mean(lost) for way, lost in ways.items()} for cell, ways in runs.items()}


def against(cells, rivals):
    """Pairs migrate's loss with the least of `rivals`, in the cells that one of them survived."""
    return [(ways["migrate"], min(ways[rival] for rival in rivals if rival in ways))
            for ways in cells.values() if "migrate" in ways and ways.keys() & set(rivals)]


def overall(pairs):
    return sum(ours for ours, _ in pairs) / sum(best for _, best in pairs) if pairs else None


def stalls(results):
    """For each script, the mean stall of migrate with a node in time, and that by hand."""
    runs = defaultdict(lambda: defaultdict(list))
    for r in results:
        if r["arrival"] != "after" and survived(r):
            runs[r["script"]][r["way"]].append(measure(r).stall)
    return [(mean(ways["migrate"]), mean(ways["by-hand"])) for ways in runs.values()
            if {"migrate", "by-hand"} <= ways.keys()]


def targets(results):
    ours = [r for r in results if r["way"] == "migrate"]
    measures = list(map(measure, ours))
    pairs = against(work_lost(results), RIVALS)
    rows = [
        ("Jobs that fail, loop or end early", sum(not survived(r) for r in ours) if ours else None,
         0, ""),
        ("Restarts for a loss, when a node comes in time; the most",
         max((measure(r).restarts for r in ours if r["arrival"] != "after"), default=None), 1, ""),
        ("Steps done again for a loss; the most", max((m.redone for m in measures), default=None),
         1, 0),
        ("The same for each restart",
         max((m.redone / m.restarts for m in measures if m.restarts), default=None), 1, 0),
        (f"Work lost over {len(pairs)} cells, against the best rival in each", overall(pairs),
         0.7, 0.5),
        ("The same in the worst cell", max((a / b for a, b in pairs), default=None), 1.1, 1.0),
        ("Stall, over that of a restart by hand", overall(stalls(results)), 1.2, 1.05),
    ]
    return table(("Measure", "migrate", "At most", "Aim", "Met"),
                 [(name, "not run", limit, aim, "") if value is None else
                  (name, round(value, 2), limit, aim, "yes" if value <= limit else "**no**")
                  for name, value, limit, aim in rows])


def by_cell(results):
    cells, runs = work_lost(results), defaultdict(lambda: defaultdict(list))
    for r in results:
        runs[r["script"], r["worker"], r["arrival"]][r["way"]].append(r["outcome"])

    def entry(cell, way):
        lost, outcomes = cells.get(cell, {}).get(way), runs[cell][way]
        notes = [f"{outcome} in {count} of {len(outcomes)}"
                 for outcome, count in Counter(outcomes).items() if outcome != "recovered"]
        return "; ".join(notes if lost is None else [f"{lost:.0f}", *notes])

    return table(("Worker-seconds lost: script, worker, replacement", *WAYS),
                 [(", ".join(cell), *(entry(cell, way) for way in WAYS)) for cell in sorted(runs)])


def by_way(results):
    def column(way):
        runs = [r for r in results if r["way"] == way]
        good = [measure(r) for r in runs if survived(r)]
        ratio = overall(against(work_lost(results), [way])) if way in RIVALS else None
        means = [f"{mean(values):.1f}" for values in zip(*(
            (m.restarts, m.redone, *(m.parts[name] for name in PARTS)) for m in good))]
        return (len(runs), len(runs) - len(good), f"{ratio:.2f}" if ratio else "",
                *(means or [""] * (2 + len(PARTS))))

    names = ("Runs", "Failed, looped, stopped or ended early", "migrate's loss over this one's",
             "Restarts", "Steps done again", *(f"{name}, s" for name in PARTS))
    return table(("Means are of the runs that survived", *WAYS), zip(names, *map(column, WAYS)))


def tables(results):
    if not results:
        return "No results."
    idle = [r["idle"] for r in results]
    return "\n\n".join([targets(results), by_cell(results), by_way(results),
                        f"The processors were {mean(idle):.0%} idle during the mean run, and "
                        f"{min(idle):.0%} during the busiest."])
