/* The names under which every decision, Event, alert and metric is filed. */
#pragma once

#include <stdbool.h>

#define REASONS(X)                                                                                 \
    X(NONE, "none")                                                                                \
    /* Changes. */                                                                                 \
    X(RULE, "rule")                                                                                \
    X(RECLAIM, "reclaim")                                                                          \
    X(RECLAIM_REPLACE, "reclaim-replace")                                                          \
    X(MIGRATE, "migrate")                                                                          \
    X(RISK_MIGRATE, "risk-migrate")                                                                \
    X(COMEBACK, "comeback")                                                                        \
    X(PLACE, "place")                                                                              \
    X(OUT_OF_BOUNDS, "out-of-bounds")                                                              \
    X(HOLD, "hold")                                                                                \
    X(PENDING_TIMEOUT, "pending-timeout")                                                          \
    X(WORKER_LOST, "worker-lost")                                                                  \
    X(WORKERS_IDLE, "new-workers-idle")                                                            \
    X(ON_DEMAND, "on-demand-growth")                                                               \
    X(YIELD, "yield")                                                                              \
    X(FAIR_SHARE, "fair-share")                                                                    \
    X(NO_GAIN, "no-gain")                                                                          \
    X(BUDGET, "budget")                                                                            \
    X(ROOM_RETURNED, "room-returned")                                                              \
    X(QUEUE_STOPPED, "queue-stopped")                                                              \
    X(PLAN, "plan")                                                                                \
    X(SAFETY_NET, "safety-net")                                                                    \
    X(RENEWAL, "renewal")                                                                          \
    X(MANUAL_RESIZE, "manual-resize")                                                              \
    /* The rules ask for nothing. */                                                               \
    X(NO_RULE, "no-rule")                                                                          \
    X(AT_TARGET, "at-target")                                                                      \
    X(RULE_HOLD, "rule-hold")                                                                      \
    X(RULE_COUNTING, "rule-counting")                                                              \
    X(FACT_UNKNOWN, "fact-unknown")                                                                \
    /* A limit leaves no step. */                                                                  \
    X(AT_MINIMUM, "at-minimum")                                                                    \
    X(AT_MAXIMUM, "at-maximum")                                                                    \
    X(ALLOWED_SIZES, "allowed-sizes")                                                              \
    X(GANG, "gang")                                                                                \
    X(NO_ROOM, "no-room")                                                                          \
    X(NO_PLACE, "no-place")                                                                        \
    X(QUEUE_QUOTA, "queue-quota")                                                                  \
    X(RECLAIM_RISK, "reclaim-risk")                                                                \
    X(RECLAIM_NO_SHRINK, "reclaim-no-shrink")                                                      \
    X(RENDEZVOUS_HOST, "rendezvous-host")                                                          \
    X(RESTART_BUDGET, "restart-budget")                                                            \
    X(RESTART_COST, "restart-cost")                                                                \
    X(NO_NODE_FREED, "no-node-freed")                                                              \
    X(FINISHING, "finishing")                                                                      \
    X(STALLED, "stalled")                                                                          \
    X(NOT_RECOVERED, "not-recovered")                                                              \
    X(WORKERS_PENDING, "workers-pending")                                                          \
    /* A change has to wait. */                                                                    \
    X(IN_FLIGHT, "in-flight")                                                                      \
    X(AWAITING_ROOM, "awaiting-room")                                                              \
    X(AWAITING_NODES, "awaiting-nodes")                                                            \
    X(AWAITING_PLACE, "awaiting-place")                                                            \
    X(PLACE_BACKOFF, "place-backoff")                                                              \
    X(RAY_DRAIN, "ray-drain")                                                                      \
    X(ALLOCATING, "allocating")                                                                    \
    X(INTERVAL, "interval")                                                                        \
    X(WARMUP, "warmup")                                                                            \
    X(DAILY_LIMIT, "daily-limit")                                                                  \
    X(BACKOFF, "backoff")                                                                          \
    X(FLEET_BRAKE, "fleet-brake")                                                                  \
    X(FROZEN, "frozen")                                                                            \
    X(CHECKPOINTING, "checkpointing")                                                              \
    X(PAUSED, "paused")                                                                            \
    X(WRITE_FAILED, "write-failed")                                                                \
    /* The job is left alone. */                                                                   \
    X(BOUNDS_CONFLICT, "bounds-conflict")                                                          \
    X(BAD_ANNOTATION, "bad-annotation")                                                            \
    X(MALFORMED, "malformed")                                                                      \
    X(NOT_ELASTIC, "not-elastic")                                                                  \
    X(FIXED_SIZE, "fixed-size")                                                                    \
    X(UNDECLARED, "undeclared")                                                                    \
    X(OTHER_WRITER, "other-writer")                                                                \
    X(REVERTED, "reverted")                                                                        \
    X(SUSPENDED, "suspended")                                                                      \
    X(FINISHED, "finished")                                                                        \
    X(OPERATOR_BUSY, "operator-busy")                                                              \
    X(CLUSTER_UNKNOWN, "cluster-unknown")                                                          \
    X(STANDBY, "standby")                                                                          \
    X(JOURNAL_FAULT, "journal-fault")                                                              \
    /* Alerts and log entries only. */                                                             \
    X(SOURCE_DOWN, "source-down")                                                                  \
    X(BUDGET_WARNING, "budget-warning")                                                            \
    X(DEADLINE_AT_RISK, "deadline-at-risk")                                                        \
    X(CHECKPOINT_STUCK, "checkpoint-stuck")                                                        \
    X(WORKER_MISSING, "worker-missing")                                                            \
    X(NODE_REMOVAL, "node-removal")                                                                \
    X(ENDED_AFTER_CHANGE, "ended-after-change")                                                    \
    X(NODE_KEPT, "node-kept")                                                                      \
    X(NODE_FREED, "node-freed")                                                                    \
    X(NOT_RESERVED, "not-reserved")                                                                \
    X(PLACEHOLDER_REFUSED, "placeholder-refused")                                                  \
    X(PERMISSION_MISSING, "permission-missing")                                                    \
    X(ANNOTATION_UNUSED, "annotation-unused")                                                      \
    X(JOB_WARNING, "job-warning")                                                                  \
    X(RELOADED, "reloaded")                                                                        \
    X(RELOAD_FAILED, "reload-failed")                                                              \
    X(DIGEST, "digest")                                                                            \
    X(TEST_ALERT, "test-alert")

enum reason {
#define X(id, name) REASON_##id,
    REASONS(X)
#undef X
    REASON_COUNT
};

extern const char *const reason_names[];

static inline bool reason_is_planned(enum reason trigger)
{
    return trigger == REASON_PLAN || trigger == REASON_SAFETY_NET;
}

const char *reason_name(enum reason reason);
/* REASON_NONE if there is no such name, or `name` is NULL. */
enum reason reason_named(const char *name);
