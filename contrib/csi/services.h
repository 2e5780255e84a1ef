/* The CSI Identity and Node services: each method checks its request, asks the node, and replies.
 */
#pragma once

#include "contrib/csi/grpc.h"

/* Their context is a struct node. */
extern const struct grpc_method csi_methods[];
