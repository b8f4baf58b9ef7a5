/* Keeps annotations on pods, in the background. A caller may ask for the same one at every look. */
#pragma once

#include "providers/kube/api.h"
#include "providers/kube/objects.h"

struct annotation_write;

/* Set `kube`; the rest starts zeroed. */
struct annotator {
    struct kube *kube;
    struct annotation_write *writes; /* under way, or waiting to be tried again */
    struct error error;              /* of the last write; of no class if it succeeded */
};

/* Does nothing if the pod has that value already, or the gate is shut. NULL removes it. */
void annotator_set(struct annotator *annotator, const struct kube_pod *pod, const char *key,
                   const char *value);
void annotator_clear(struct annotator *annotator);
