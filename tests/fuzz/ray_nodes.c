/* The list of nodes from Ray's GCS. */
#include "providers/ray/gcs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(text_list_clear) struct text_list names = {0};
    text_list_add(&names, "worker");
    ray_node_ids found = {0};
    ray_find_nodes((struct protobuf){(const char *)data, size}, &names, &found);
    VEC_CLEAR(&found);
    return 0;
}
