/* Joining two groups into an intercommunicator, and merging one. */
#include "ompi/comm/create.h"

/* What one group learns of the other before the rest, so that it can make room. */
struct introduction {
    uint64_t encoded_size;
    int32_t members;
    int32_t error; /* found by this group's leader, which alone reads the arguments about its peer */
};

/* A group as it travels: its members' offers, then its encoding. */
struct roster {
    struct introduction about;
    struct ompi_offer *offers;
};

static size_t offers_size(const struct roster *roster)
{
    return roster->about.members * sizeof *roster->offers;
}

static struct convertor roster_body(const struct roster *roster)
{
    return convertor_of_bytes(roster->offers, offers_size(roster) + roster->about.encoded_size);
}

static void roster_allocate(struct roster *roster)
{
    roster->offers = opal_alloc(roster_body(roster).size);
}

struct meeting {
    MPI_Comm peer_comm;
    int remote_leader, tag;
};

static int swap(struct ompi_comm *peer, const struct meeting *meeting, struct convertor ours,
                struct convertor theirs)
{
    struct sched sched;
    struct sched_team team = peer->inter ? sched_remote_team(peer) : sched_local_team(peer);
    sched_begin_bootstrap(&sched, peer, meeting->tag);
    sched_recv(&sched, &team, meeting->remote_leader, &theirs);
    sched_send(&sched, &team, meeting->remote_leader, &ours);
    return sched_end(&sched, NULL);
}

static int meet_remote_leader(const struct meeting *meeting, struct ompi_group *group,
                              const struct roster *ours, struct roster *theirs)
{
    struct ompi_comm *peer;
    OPAL_TRY(ompi_comm_get("peer_comm", meeting->peer_comm, &peer));
    OPAL_TRY(ompi_check_rank("remote_leader", meeting->remote_leader, peer->remote.group->size));
    if (ompi_group_find(group, ompi_group_proc(peer->remote.group, meeting->remote_leader)) != MPI_UNDEFINED)
        return OPAL_ERROR(MPI_ERR_RANK, "remote_leader is %d, which is a member of local_comm",
                          meeting->remote_leader);
    OPAL_TRY(swap(peer, meeting, convertor_of_bytes(&ours->about, sizeof ours->about),
                  convertor_of_bytes(&theirs->about, sizeof theirs->about)));
    roster_allocate(theirs);
    return swap(peer, meeting, roster_body(ours), roster_body(theirs));
}

static int broadcast(struct ompi_comm *comm, struct convertor data, int root)
{
    struct sched sched;
    struct sched_team team = sched_local_team(comm);
    sched_begin(&sched, comm, SCHED_BLOCKING);
    coll_bcast(&sched, &team, &data, root);
    return sched_end(&sched, NULL);
}

/* The caller frees both rosters' offers, also after a failure. */
static int exchange_rosters(struct ompi_comm *local, int leader, const struct meeting *meeting,
                            uint32_t context_id, struct roster *ours, struct roster *theirs)
{
    OPAL_TRY(ompi_offers_exchange(local, (struct ompi_offer){.context_id = context_id}, &ours->offers));
    if (local->rank == leader) {
        size_t size;
        void *encoded = ompi_group_encode(local->local.group, &size);
        ours->about = (struct introduction){.encoded_size = size, .members = local->local.group->size};
        ours->offers = opal_resize(ours->offers, roster_body(ours).size, 1);
        memcpy(ours->offers + ours->about.members, encoded, size);
        free(encoded);
        theirs->about.error = meet_remote_leader(meeting, local->local.group, ours, theirs);
    }
    OPAL_TRY(broadcast(local, convertor_of_bytes(&theirs->about, sizeof theirs->about), leader));
    if (local->rank == leader)
        OPAL_TRY(theirs->about.error);
    else if (theirs->about.error)
        return OPAL_ERROR(theirs->about.error, "local_leader (%d) failed to meet its remote_leader", leader);
    else
        roster_allocate(theirs);
    return broadcast(local, roster_body(theirs), leader);
}

static int join(struct ompi_comm *comm, struct ompi_group *local, const struct roster *ours,
                const struct roster *theirs)
{
    struct ompi_group *remote =
        ompi_group_decode(theirs->offers + theirs->about.members, theirs->about.encoded_size);
    ompi_side_init(&comm->local, ompi_group_retain(local), ours->offers);
    ompi_side_init(&comm->remote, remote, theirs->offers);
    ompi_comm_open(comm);
    int shared = ompi_group_first_inside(local, remote);
    if (shared != MPI_UNDEFINED)
        return OPAL_ERROR(MPI_ERR_COMM, "rank %d of local_comm is in the remote group too", shared);
    return MPI_SUCCESS;
}

static int intercomm_create(MPI_Comm local_comm, int leader, struct meeting meeting, MPI_Comm *newintercomm)
{
    struct ompi_comm *local;
    OPAL_TRY(ompi_comm_clear_result("newintercomm", newintercomm));
    OPAL_TRY(ompi_intracomm_get("local_comm", local_comm, &local));
    OPAL_TRY(ompi_check_rank("local_leader", leader, local->local.group->size));
    OPAL_TRY(ompi_comm_check_tag(meeting.tag));

    struct ompi_comm *comm = ompi_comm_blank(local);
    struct roster ours = {0}, theirs = {0};
    int error = exchange_rosters(local, leader, &meeting, comm->context_id, &ours, &theirs);
    if (!error)
        error = join(comm, local->local.group, &ours, &theirs);
    if (error)
        ompi_comm_release(comm);
    else
        *newintercomm = comm->handle;
    free(ours.offers);
    free(theirs.offers);
    return error;
}

OMPI_API(Intercomm_create, MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader,
         int tag, MPI_Comm *newintercomm)
{
    struct meeting meeting = {.peer_comm = peer_comm, .remote_leader = remote_leader, .tag = tag};
    return OMPI_CALL(local_comm, intercomm_create(local_comm, local_leader, meeting, newintercomm));
}

/* Each offer's colour is its process's `high`. The first member speaks for its group, so that all agree. */
static void merge(struct ompi_comm *comm, const struct ompi_comm *inter, const struct ompi_offer *offers)
{
    struct ompi_group *local = inter->local.group, *remote = inter->remote.group;
    const struct ompi_offer *ours = offers, *theirs = offers + local->size;
    bool local_first = ours->color != theirs->color ? theirs->color != 0 : ours->key < theirs->key;
    if (local_first) {
        ompi_side_init(&comm->local, ompi_group_union(local, remote), offers);
    } else {
        struct ompi_offer *swapped = opal_resize(NULL, (size_t)local->size + remote->size, sizeof *swapped);
        memcpy(swapped, theirs, remote->size * sizeof *swapped);
        memcpy(swapped + remote->size, ours, local->size * sizeof *swapped);
        ompi_side_init(&comm->local, ompi_group_union(remote, local), swapped);
        free(swapped);
    }
    ompi_comm_open(comm);
}

static int intercomm_merge(MPI_Comm intercomm, int high, MPI_Comm *newintracomm)
{
    struct ompi_comm *inter;
    OPAL_TRY(ompi_comm_clear_result("newintracomm", newintracomm));
    OPAL_TRY(ompi_intercomm_get("intercomm", intercomm, &inter));

    struct ompi_comm *comm = ompi_comm_blank(inter);
    /* The key breaks a tie, so it must differ between any two processes. */
    struct ompi_offer *offers,
        own = {.color = high != 0, .key = opal_job.rank, .context_id = comm->context_id};
    int error = ompi_offers_exchange(inter, own, &offers);
    *newintracomm = error ? MPI_COMM_NULL : comm->handle;
    if (error)
        ompi_comm_release(comm);
    else
        merge(comm, inter, offers);
    free(offers);
    return error;
}

OMPI_API(Intercomm_merge, MPI_Comm intercomm, int high, MPI_Comm *newintracomm)
{
    return OMPI_CALL(intercomm, intercomm_merge(intercomm, high, newintracomm));
}
