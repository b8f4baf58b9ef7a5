#include "policy/fixes.h"

#define WIDEN "widen gputide/min or gputide/max, the job's own range, or the policy's"

static const char *const fixes[REASON_COUNT] = {
    [REASON_FACT_UNKNOWN] = "ask whoever runs gputide to try that source with `gputide doctor`",
    [REASON_AT_MINIMUM] = WIDEN,
    [REASON_AT_MAXIMUM] = WIDEN,
    [REASON_BOUNDS_CONFLICT] = WIDEN,
    [REASON_ALLOWED_SIZES] = "add a size to gputide/sizes, or to the policy's",
    [REASON_GANG] = "lower the gang's minAvailable or minMember",
    [REASON_NO_ROOM] = "add nodes, or let the workers run on more kinds of node",
    [REASON_NO_PLACE] = "make the change that the message names",
    [REASON_AWAITING_PLACE] = "if this lasts, see why the node autoscaler adds no nodes there",
    [REASON_PLACE_BACKOFF] = "let the workers run on more kinds of node, so that all find one",
    [REASON_ON_DEMAND] = "let the workers run in more spot pools, or raise gputide/min",
    [REASON_NO_NODE_FREED] =
        "allow a size that empties a node, or set whole_nodes = false in the policy",
    [REASON_QUEUE_QUOTA] = "raise the queue's quota",
    [REASON_BUDGET] = "raise the policy's budget, or wait for its period to end",
    [REASON_FAIR_SHARE] = "raise the policy's weight or priority",
    [REASON_RECLAIM_RISK] = "let the workers run in another zone or on another instance type",
    [REASON_RECLAIM_NO_SHRINK] = "set on_preemption = \"migrate\" in the policy",
    [REASON_RENDEZVOUS_HOST] = "keep the rendezvous store on an on-demand node",
    [REASON_RESTART_BUDGET] = "raise the job's maxRestarts or --max-restarts",
    [REASON_STALLED] = "look in the workers' logs for a hung collective",
    [REASON_NOT_RECOVERED] = "look in the workers' logs for why training has not resumed",
    [REASON_WORKERS_PENDING] = "see why with kubectl describe pod",
    [REASON_CHECKPOINTING] = "remove gputide/checkpointing once the checkpoint is written",
    [REASON_PAUSED] = "remove gputide/pause, or ask for `gputide resume`",
    [REASON_WRITE_FAILED] = "ask whoever runs gputide to check its role with `gputide doctor`",
    [REASON_BAD_ANNOTATION] = "correct the annotation that the message names",
    [REASON_MALFORMED] = "correct the field that the message names",
    [REASON_NOT_ELASTIC] = "do as the message says, or set gputide/restartable if it may restart",
    [REASON_UNDECLARED] = "annotate it with gputide/elastic or gputide/restartable, set to true",
    [REASON_OTHER_WRITER] = "remove that writer, or the label by which the policy selects the job",
    [REASON_REVERTED] = "have that writer ignore the job's size, then ask for `gputide resume`",
};

const char *reason_fix(enum reason reason)
{
    return fixes[reason];
}
