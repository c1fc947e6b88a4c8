/* The life of a bond, and the watch on its lifeline. */
#include "ompi/comm/bond.h"

#include "ompi/hang/describe.h"
#include "ompi/object/request.h"
#include "opal/pool.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    WATCH_PERIOD_MS = 100,
    /* If one launcher runs both jobs, it knows the cause, and should have the time to report it first. */
    GRACE_US = 500000,
};

struct ompi_bond {
    struct ompi_object object; /* its references are the communicators that use it; it is no handle */
    struct opal_list link;     /* among `bonds`, until it has ended */
    struct opal_list due_link; /* among `due`, or alone */
    struct ompi_comm *comm;    /* NULL once the barrier has begun */
    int size, lifeline;
    uint32_t session;
    bool ended;
};

static struct opal_pool pool = OPAL_POOL_INIT(struct ompi_bond);
static struct opal_list bonds = OPAL_LIST_INIT(bonds);
/* Those that lost their last user where no barrier could be started. */
static struct opal_list due = OPAL_LIST_INIT(due);
static int lifelines;

static opal_poll_fn begin_due;
static opal_poll_fn watch_lifelines;
static struct opal_poller starter = {.poll = begin_due};
static struct opal_poller watcher = {.poll = watch_lifelines, .costly = true};

static struct ompi_bond *bond_at(struct opal_list *link)
{
    return OPAL_CONTAINER_OF(link, struct ompi_bond, link);
}

/* ---- Lifelines. The side that ends in good order sends one byte before it closes. ---- */

static void cut_lifeline(const struct ompi_bond *bond)
{
    send(bond->lifeline, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    close(bond->lifeline);
    if (--lifelines == 0)
        opal_poller_disable(&watcher);
}

static bool watch_lifelines(OPAL_UNUSED struct opal_poller *self)
{
    static uint64_t next_look;
    uint64_t now = opal_now();
    if (now < next_look)
        return false;
    next_look = now + WATCH_PERIOD_MS * OPAL_MILLISECOND;
    OPAL_LIST_EACH (link, &bonds) {
        int lifeline = bond_at(link)->lifeline;
        ssize_t size = lifeline < 0 ? 1 : recv(lifeline, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN)) {
            usleep(GRACE_US);
            opal_fatal("a connected job ended without MPI_Finalize or MPI_Comm_disconnect");
        }
    }
    return false;
}

/* ---- Ending ---- */

static int on_barrier_passed(void *argument)
{
    struct ompi_bond *bond = argument;
    if (bond->lifeline >= 0)
        cut_lifeline(bond);
    opal_list_remove(&bond->link);
    bond->ended = true;
    if (bond->object.references == 0)
        opal_pool_give(&pool, bond);
    opal_wake_threads();
    return MPI_SUCCESS;
}

/* There are two barriers, because a process may exit after the last, and a peer that hears from it for the
 * first time must still find it there in order to connect. This may free the bond. */
static void begin_barrier(struct ompi_bond *bond)
{
    struct ompi_comm *comm = bond->comm;
    if (!comm)
        return;
    bond->comm = NULL;
    opal_list_remove(&bond->due_link);
    struct sched sched;
    struct sched_team team = sched_local_team(comm);
    sched_begin(&sched, comm, SCHED_NONBLOCKING);
    coll_barrier(&sched, &team);
    coll_barrier(&sched, &team);
    sched_call(&sched, on_barrier_passed, bond);
    MPI_Request request;
    sched_end(&sched, &request);
    ompi_request_abandon(ompi_request_find(request));
    ompi_comm_release(comm);
}

static bool begin_due(OPAL_UNUSED struct opal_poller *self)
{
    while (!opal_list_empty(&due))
        begin_barrier(OPAL_CONTAINER_OF(due.next, struct ompi_bond, due_link));
    opal_poller_disable(&starter);
    return true;
}

void ompi_bond_end(struct ompi_bond *bond)
{
    begin_barrier(ompi_bond_retain(bond));
    OPAL_WAIT_UNTIL(bond->ended, hang_awaits_others, NULL);
    ompi_bond_release(bond);
}

static struct ompi_bond *first_of(uint32_t session)
{
    OPAL_LIST_EACH (link, &bonds)
        if (bond_at(link)->session == session)
            return bond_at(link);
    return NULL;
}

/* All barriers begin before any is awaited, as the processes may have made their bonds in any order. */
void ompi_bonds_end(uint32_t session)
{
    OPAL_LIST_EACH (link, &bonds)
        if (bond_at(link)->session == session)
            begin_barrier(bond_at(link));
    for (struct ompi_bond *bond; (bond = first_of(session));)
        ompi_bond_end(bond);
}

/* ---- Making and sharing ---- */

void ompi_bond_make(struct ompi_comm *comm, struct ompi_comm *own, const struct ompi_offer *offers,
                    int lifeline)
{
    int size = ompi_comm_population(comm);
    opal_proc *procs = opal_resize(NULL, size, sizeof *procs);
    struct ompi_offer *ids = opal_resize(NULL, size, sizeof *ids);
    int shift = ompi_comm_remote_is_first(comm) ? comm->local.group->size : 0;
    for (int i = 0; i < size; i++) {
        procs[i] = ompi_comm_inhabitant(comm, i);
        ids[i] = offers[(i + shift) % size];
        ids[i].context_id = (uint32_t)ids[i].key;
    }
    ompi_side_init(&own->local, ompi_group_adopt(procs, size), ids);
    ompi_comm_open(own);
    free(ids);

    struct ompi_bond *bond = opal_pool_take(&pool);
    *bond = (struct ompi_bond){.due_link = OPAL_LIST_INIT(bond->due_link),
                               .comm = own,
                               .object.references = 1,
                               .size = size,
                               .lifeline = lifeline,
                               .session = comm->session};
    opal_list_append(&bonds, &bond->link);
    ompi_bond_release(comm->bond);
    comm->bond = bond;
    if (lifeline >= 0 && lifelines++ == 0)
        opal_poller_enable(&watcher);
}

struct ompi_bond *ompi_bond_retain(struct ompi_bond *bond)
{
    if (bond)
        bond->object.references++;
    return bond;
}

void ompi_bond_release(struct ompi_bond *bond)
{
    if (!bond || --bond->object.references > 0)
        return;
    if (bond->ended) {
        opal_pool_give(&pool, bond);
    } else if (bond->comm) {
        opal_list_append(&due, &bond->due_link);
        opal_poller_enable(&starter);
    }
}

bool ompi_bond_ends_with(const struct ompi_comm *comm)
{
    return comm->bond && comm->bond->object.references == 1 && comm->bond->size == ompi_comm_population(comm);
}
