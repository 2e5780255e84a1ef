#include "store/volume/admin.h"

#include "store/volume/amend.h"

int policy_apply(struct policy *policy, const struct policy_change *change)
{
    if (change->quota_set)
        policy->quota = change->quota;
    if (change->keep_set) {
        policy->keep_set = true;
        policy->keep_ms = change->keep_ms;
    }
    for (size_t i = 0; i < change->expiries.count; i++)
        TRY(policy_set_expiry(policy, change->expiries.items[i]));
    return 0;
}

static int policy_step(void *context, struct attempt *attempt, struct catalog_edits *edits)
{
    struct policy *policy = &attempt->head.policy;
    AUTO_BUF before = {0};
    AUTO_BUF after = {0};

    policy_encode(policy, &before);
    TRY(policy_apply(policy, context));
    policy_encode(policy, &after);
    return slice_compare(buf_slice(&before), buf_slice(&after)) == 0 ? STEP_DONE : STEP_SWAP;
}

int volume_change_policy(struct volume *volume, const struct policy_change *change)
{
    struct policy_change lent = *change;

    return volume_amend(volume, policy_step, &lent, NULL);
}

struct rekeying {
    struct slice old_wrapped;
    struct slice new_wrapped;
};

static int rekey_step(void *context, struct attempt *attempt, struct catalog_edits *edits)
{
    const struct rekeying *rekeying = context;
    struct buf *wrapped = &attempt->head.wrapped_key;

    if (slice_compare(buf_slice(wrapped), rekeying->new_wrapped) == 0)
        return STEP_DONE;
    if (slice_compare(buf_slice(wrapped), rekeying->old_wrapped) != 0)
        return fail(EKEYREJECTED, "someone else changed the key meanwhile");
    buf_set(wrapped, rekeying->new_wrapped);
    return STEP_SWAP;
}

int volume_rekey(struct volume *volume, const struct user_key *key)
{
    AUTO_HEAD head = {0};
    AUTO_BUF wrapped = {0};

    if (!volume_keys(volume))
        return fail(EINVAL, "%s is not encrypted; `berthfs copy` can make an encrypted copy",
                    volume_backend(volume)->location);
    volume_head(volume, &head);
    keys_wrap(volume_keys(volume), key, &wrapped);
    struct rekeying rekeying = {buf_slice(&head.wrapped_key), buf_slice(&wrapped)};
    int r = volume_amend(volume, rekey_step, &rekeying, NULL);
    if (r < 0 && r != -EKEYREJECTED)
        error_set("%s; keep both keys until you have seen which opens the volume", error_message());
    return r;
}
