/* A meeting has up to three rounds. In each, the leaders swap what their groups have to say, and
 * broadcast what they hear.
 *
 *   1. Introductions.
 *   2. Rosters: the members' offers, then their group. Across jobs a group travels as cards,
 *      each of which holds the name and the addresses of one process (opal/outsider.h).
 *   3. Across jobs only: word that every member knows the others, so that none hears from a stranger. */
#include "ompi/comm/meeting.h"

#include "mca/pml/pml.h"
#include "ompi/comm/bond.h"
#include "ompi/hang/hang.h"
#include "opal/outsider.h"

#include <stdio.h>
#include <unistd.h>

struct introduction {
    uint64_t job; /* of all members, or 0 if they are of several */
    int32_t members;
    uint32_t in_session;
};

struct roster {
    struct introduction about;
    struct ompi_offer *offers;
};

struct parties {
    struct ompi_comm *local;
    int leader;
    struct ompi_meeting *meeting;
    struct roster ours, theirs;
    bool across_jobs;
};

static int broadcast(const struct parties *parties, struct convertor data)
{
    struct sched sched;
    struct sched_team team = sched_local_team(parties->local);
    sched_begin(&sched, parties->local, SCHED_BLOCKING);
    coll_bcast(&sched, &team, &data, parties->leader);
    return sched_end(&sched, NULL);
}

/* `error` is the leader's so far. */
static int run_round(const struct parties *parties, int error, struct convertor ours, struct convertor theirs)
{
    bool leads = parties->local->rank == parties->leader;
    if (leads && !error)
        error = parties->meeting->swap(parties->meeting, ours, theirs);
    char reason[MPI_MAX_ERROR_STRING] = "";
    if (error)
        snprintf(reason, sizeof reason, "%s", opal_error_text());
    OPAL_TRY(broadcast(parties, convertor_of_bytes(&error, sizeof error)));
    OPAL_TRY(broadcast(parties, error ? convertor_of_bytes(reason, sizeof reason) : theirs));
    if (!error)
        return MPI_SUCCESS;
    return leads ? OPAL_ERROR(error, "%s", reason)
                 : OPAL_ERROR(error, "%s (%d) failed: %s", parties->meeting->leader_argument, parties->leader,
                              reason);
}

static int introduce(struct parties *parties)
{
    struct ompi_comm *local = parties->local;
    struct introduction *ours = &parties->ours.about, *theirs = &parties->theirs.about;
    *ours = (struct introduction){.job = ompi_group_has_outsiders(local->local.group) ? 0 : opal_job.id,
                                  .members = local->local.group->size,
                                  .in_session = local->session != 0};
    int error =
        local->rank == parties->leader ? parties->meeting->open(parties->meeting, local) : MPI_SUCCESS;
    OPAL_TRY(run_round(parties, error, convertor_of_bytes(ours, sizeof *ours),
                       convertor_of_bytes(theirs, sizeof *theirs)));
    parties->across_jobs = !ours->job || ours->job != theirs->job;
    return MPI_SUCCESS;
}

static void *members_of(const struct roster *roster)
{
    return roster->offers + roster->about.members;
}

static size_t roster_size(const struct parties *parties, const struct roster *roster)
{
    size_t member = parties->across_jobs ? sizeof(struct opal_card) : sizeof(opal_proc);
    return roster->about.members * (sizeof *roster->offers + member);
}

static int gather_cards(struct ompi_comm *local, struct opal_card *cards)
{
    /* The others would wait for ever for a member that returned. */
    if (hang_run_with_helpers(pml_admit_outsiders) != MPI_SUCCESS)
        opal_fatal("%s", opal_error_text());
    cards[local->rank] = opal_card_own();
    struct sched sched;
    struct sched_team team = sched_local_team(local);
    struct convertor all = convertor_of_bytes(cards, team.size * sizeof *cards);
    sched_begin(&sched, local, SCHED_BLOCKING);
    coll_allgather(&sched, &team, &all);
    return sched_end(&sched, NULL);
}

static int exchange_rosters(struct parties *parties, struct ompi_offer own)
{
    struct roster *ours = &parties->ours, *theirs = &parties->theirs;
    OPAL_TRY(ompi_offers_exchange(parties->local, own, &ours->offers));
    ours->offers = opal_resize(ours->offers, roster_size(parties, ours), 1);
    theirs->offers = opal_alloc(roster_size(parties, theirs));
    if (parties->across_jobs) {
        OPAL_TRY(gather_cards(parties->local, members_of(ours)));
    } else {
        opal_proc *procs = members_of(ours);
        for (int rank = 0; rank < ours->about.members; rank++)
            procs[rank] = ompi_group_proc(parties->local->local.group, rank);
    }
    return run_round(parties, MPI_SUCCESS, convertor_of_bytes(ours->offers, roster_size(parties, ours)),
                     convertor_of_bytes(theirs->offers, roster_size(parties, theirs)));
}

static int accept_cards(const struct parties *parties, opal_proc *procs)
{
    const struct opal_card *cards = members_of(&parties->theirs);
    for (int rank = 0; rank < parties->theirs.about.members; rank++)
        OPAL_TRY(opal_card_accept(&cards[rank], &procs[rank]));
    pml_add_peers();

    struct sched sched;
    struct sched_team team = sched_local_team(parties->local);
    sched_begin(&sched, parties->local, SCHED_BLOCKING);
    coll_barrier(&sched, &team);
    OPAL_TRY(sched_end(&sched, NULL));
    char ours = 0, theirs;
    return run_round(parties, MPI_SUCCESS, convertor_of_bytes(&ours, 1), convertor_of_bytes(&theirs, 1));
}

static int join(struct parties *parties, struct ompi_comm *comm)
{
    int size = parties->theirs.about.members;
    opal_proc *procs = opal_resize(NULL, size, sizeof *procs);
    int error = MPI_SUCCESS;
    if (parties->across_jobs)
        error = accept_cards(parties, procs);
    else
        memcpy(procs, members_of(&parties->theirs), size * sizeof *procs);
    if (error) {
        free(procs);
        return error;
    }
    ompi_side_init(&comm->local, ompi_group_retain(parties->local->local.group), parties->ours.offers);
    ompi_side_init(&comm->remote, ompi_group_adopt(procs, size), parties->theirs.offers);
    ompi_comm_open(comm);
    int shared = ompi_group_first_inside(comm->local.group, comm->remote.group);
    if (shared != MPI_UNDEFINED)
        return OPAL_ERROR(MPI_ERR_COMM, "rank %d of the local group is in the remote group too", shared);
    return MPI_SUCCESS;
}

static void tie(struct parties *parties, struct ompi_comm *comm, struct ompi_comm *for_bond)
{
    struct roster *ours = &parties->ours, *theirs = &parties->theirs;
    ours->offers = opal_resize(ours->offers, ompi_comm_population(comm), sizeof *ours->offers);
    memcpy(members_of(ours), theirs->offers, theirs->about.members * sizeof *theirs->offers);
    ompi_bond_make(comm, ompi_comm_retain(for_bond), ours->offers,
                   parties->across_jobs ? parties->meeting->socket : -1);
    if (parties->across_jobs)
        parties->meeting->socket = -1;
}

static int build(struct parties *parties, struct ompi_comm **created)
{
    OPAL_TRY(introduce(parties));
    bool bound = parties->across_jobs || parties->ours.about.in_session || parties->theirs.about.in_session;
    struct ompi_comm *comm = ompi_comm_blank(parties->local);
    struct ompi_comm *for_bond = bound ? ompi_comm_blank(&ompi_comm_self) : NULL;
    int error =
        exchange_rosters(parties, (struct ompi_offer){.key = bound ? (int32_t)for_bond->context_id : 0,
                                                      .context_id = comm->context_id});
    if (!error)
        error = join(parties, comm);
    if (!error && bound)
        tie(parties, comm, for_bond);
    if (bound)
        ompi_comm_release(for_bond);
    if (error)
        ompi_comm_release(comm);
    else
        *created = comm;
    return error;
}

int ompi_meet(struct ompi_comm *local, int leader, struct ompi_meeting *meeting, struct ompi_comm **created)
{
    struct parties parties = {.local = local, .leader = leader, .meeting = meeting};
    meeting->socket = -1;
    *created = NULL;
    int error = build(&parties, created);
    if (meeting->socket >= 0)
        close(meeting->socket);
    free(parties.ours.offers);
    free(parties.theirs.offers);
    return error;
}

int ompi_peer_meeting_swap(struct ompi_meeting *meeting, struct convertor ours, struct convertor theirs)
{
    const struct ompi_peer_meeting *peer = (struct ompi_peer_meeting *)meeting;
    struct sched sched;
    struct sched_team team = peer->comm->inter ? sched_remote_team(peer->comm) : sched_local_team(peer->comm);
    sched_begin_bootstrap(&sched, peer->comm, peer->tag);
    sched_recv(&sched, &team, peer->remote_leader, &theirs);
    sched_send(&sched, &team, peer->remote_leader, &ours);
    return sched_end(&sched, NULL);
}
