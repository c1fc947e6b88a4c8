/* Member 0 broadcasts the segment's name, and withdraws it once all have said whether they are attached. */
#include "ompi/coll/shared_memory.h"

#include "ompi/coll/coll.h"

static bool all_agree(struct sched *sched, const struct sched_team *team, bool vote)
{
    bool *votes = sched_scratch(sched, (size_t)team->size);
    votes[team->rank] = vote;
    struct convertor all = convertor_of_bytes(votes, (size_t)team->size);
    coll_allgather(sched, team, &all);
    return !sched->stopped && !memchr(votes, false, (size_t)team->size);
}

int coll_share_memory(struct sched *sched, const struct sched_team *team, const char *label, size_t size,
                      bool wanted, void **base)
{
    assert(sched->mode == SCHED_BLOCKING && size > 0);
    struct opal_segment_name name = {0}; /* a size of 0 says that there is no segment */
    void *mapping = NULL;
    int error = MPI_SUCCESS;
    char *reason = NULL; /* a copy, because progress may replace the thread's description of the error */
    if (wanted && team->rank == 0 && (error = opal_segment_create(label, size, &name, &mapping))) {
        reason = opal_strdup(opal_error_text());
        name.size = 0;
    }
    struct convertor name_bytes = convertor_of_bytes(&name, sizeof name);
    coll_bcast(sched, team, &name_bytes, 0);
    bool exists = name.size > 0 && (team->rank == 0 || !sched->stopped);
    if (wanted && exists && team->rank != 0 && (error = opal_segment_attach(&name, &mapping)))
        reason = opal_strdup(opal_error_text());

    bool mapped = wanted && exists && !error;
    bool agreed = all_agree(sched, team, mapped);
    if (mapped && team->rank == 0)
        opal_segment_withdraw(&name);
    if (mapped && !agreed)
        opal_segment_detach(mapping, name.size);
    *base = agreed ? mapping : NULL;
    if (error)
        opal_error_describe("%s", reason);
    free(reason);
    return error;
}
