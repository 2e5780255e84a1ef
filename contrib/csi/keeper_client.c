#include "contrib/csi/keeper.h"

#include <stdio.h>

#include "contrib/csi/listener.h"
#include "contrib/csi/lists.h"

/* Takes over the request. */
static int ask(const char *socket_path, json_t *request, struct outcome *outcome)
{
    AUTO_JSON *owned = request;
    AUTO_CLOSE int fd = listener_connect(socket_path);
    const char *text = NULL;

    if (fd < 0)
        return fail(ENOTCONN, "the keeper on this node is not running: %s", error_message());
    AUTO_JSON *reply = json_dumpfd(owned, fd, JSON_COMPACT) < 0 ? NULL : json_loadfd(fd, 0, NULL);
    if (json_unpack(reply, "{ss}", "error", &text) == 0)
        return fail(EIO, "the keeper on this node failed: %s", text);
    if (json_unpack(reply, "{si ss}", "status", &outcome->status, "said", &text) < 0)
        return fail(ECONNRESET, "the keeper on this node ended without answering");
    snprintf(outcome->said, sizeof(outcome->said), "%s", text);
    return 0;
}

int keeper_mount(const char *socket_path, const char *id, const char *label,
                 const struct strings *arguments, struct outcome *outcome)
{
    return ask(socket_path,
               json_pack("{ss ss ss so}", "op", "start", "id", id, "label", label, "arguments",
                         text_json_list(arguments)),
               outcome);
}

int keeper_run(const char *socket_path, const struct strings *arguments, int limit_ms,
               struct outcome *outcome)
{
    return ask(socket_path,
               json_pack("{ss so si}", "op", "run", "arguments", text_json_list(arguments),
                         "limit_ms", limit_ms),
               outcome);
}

int keeper_find(const char *socket_path, const char *id)
{
    struct outcome outcome;

    TRY(ask(socket_path, json_pack("{ss ss}", "op", "find", "id", id), &outcome));
    return outcome.status == 0;
}

int keeper_await(const char *socket_path, const char *id)
{
    struct outcome outcome;

    return ask(socket_path, json_pack("{ss ss}", "op", "await", "id", id), &outcome);
}
