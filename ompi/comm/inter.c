/* Joining two groups into an intercommunicator, and merging one. */
#include "ompi/api.h"
#include "ompi/comm/meeting.h"

struct through_peer_comm {
    struct ompi_peer_meeting meeting;
    MPI_Comm handle;
};

static int find_remote_leader(struct ompi_meeting *meeting, struct ompi_comm *local)
{
    struct ompi_peer_meeting *peer = (struct ompi_peer_meeting *)meeting;
    OPAL_TRY(ompi_comm_get("peer_comm", ((struct through_peer_comm *)meeting)->handle, &peer->comm));
    const struct ompi_group *peers = peer->comm->remote.group;
    OPAL_TRY(ompi_check_rank("remote_leader", peer->remote_leader, peers->size));
    if (ompi_group_find(local->local.group, ompi_group_proc(peers, peer->remote_leader)) != MPI_UNDEFINED)
        return OPAL_ERROR(MPI_ERR_RANK, "remote_leader is %d, which is a member of local_comm",
                          peer->remote_leader);
    return MPI_SUCCESS;
}

static int intercomm_create(MPI_Comm local_comm, int leader, struct ompi_peer_meeting *meeting,
                            MPI_Comm *newintercomm)
{
    struct ompi_comm *local, *comm;
    OPAL_TRY(ompi_comm_clear_result("newintercomm", newintercomm));
    OPAL_TRY(ompi_intracomm_get("local_comm", local_comm, &local));
    OPAL_TRY(ompi_check_rank("local_leader", leader, local->local.group->size));
    OPAL_TRY(ompi_comm_check_tag(meeting->tag));
    OPAL_TRY(ompi_meet(local, leader, &meeting->base, &comm));
    *newintercomm = comm->handle;
    return MPI_SUCCESS;
}

OMPI_API(Intercomm_create, MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader,
         int tag, MPI_Comm *newintercomm)
{
    struct through_peer_comm through = {.meeting = {.base = {.leader_argument = "local_leader",
                                                             .open = find_remote_leader,
                                                             .swap = ompi_peer_meeting_swap},
                                                    .remote_leader = remote_leader,
                                                    .tag = tag},
                                        .handle = peer_comm};
    return OMPI_CALL(local_comm, intercomm_create(local_comm, local_leader, &through.meeting, newintercomm));
}

/* Each offer's colour is its process's `high`. The first member speaks for its group, so that all agree. */
static void merge(struct ompi_comm *comm, const struct ompi_comm *inter, const struct ompi_offer *offers)
{
    struct ompi_group *local = inter->local.group, *remote = inter->remote.group;
    const struct ompi_offer *ours = offers, *theirs = offers + local->size;
    bool local_first = ours->color != theirs->color ? theirs->color != 0 : !ompi_comm_remote_is_first(inter);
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
    struct ompi_offer *offers, own = {.color = high != 0, .context_id = comm->context_id};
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
