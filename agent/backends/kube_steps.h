/*
 * This folder holds the two implementations of agent/core/backend.h.
 *
 *   kube*.c   Kubernetes. The job's kind, in providers/operators/, reads and writes the object
 *   ray*.c    Ray outside Kubernetes, where a job's size is the floor for Ray's own autoscaler
 *
 * Below is how the first applies the executor's steps.
 */
#pragma once

#include "agent/core/job.h"
#include "agent/core/step_write.h"

struct config;
struct needs;

void kube_step_needs(const struct config *config, struct needs *needs);
/* What gputide lacks to steer a job whose kind allows it, with the fix; NULL if nothing. */
const char *kube_steering_lack(const struct job *job);

void kube_step_apply(struct job *job, struct step_write *write);
void kube_step_check(struct job *job, struct step_write *write);
void kube_step_cancel(struct job *job, struct step_write *write);
bool kube_step_has_landed(const struct job *job, const struct step_write *write);
char *kube_start_command(const struct job *job, const struct step *stop);
