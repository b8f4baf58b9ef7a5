/*
 * This folder writes the two histories that are not the decision log. It changes no job.
 *
 * The ledger says what each job held, paid and did, for `report`. Each evaluation sets a job's
 * rates (ledger_rates.h), and time turns them into the sums of a slice (ledger_slice.h). A slice is
 * measured on the steady clock and dated by the time of day, so a step of the clock adds no hours.
 * The slices that are still open are the tail (ledger_tail.h). The bill (bill.h) adds what whole
 * nodes cost, and a dry run what each job would have done under its policy (dry_run.h).
 *
 * The recorder keeps what each evaluation saw and decided, for `replay --recorded`, as frames
 * (recorder_frame.h).
 */
#pragma once

#include "agent/history/ledger_tail.h"

struct agent;

/* Follow it with journal_sync(): the journal and the tail then hold everything up to now. */
void ledger_take_tail(struct agent *agent, struct ledger_tail *tail);
