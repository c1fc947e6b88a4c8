/* The sessions that are open. */
#include "ompi/object/session.h"

#include "ompi/object/holder.h"
#include "opal/pool.h"

static struct opal_pool pool = OPAL_POOL_INIT(struct ompi_session);
static struct opal_list sessions = OPAL_LIST_INIT(sessions);

struct ompi_session *ompi_session_new(struct ompi_errhandler *errhandler, int provided)
{
    static uint32_t last_number;
    struct ompi_session *session = opal_pool_take(&pool);
    last_number = last_number % UINT32_MAX + 1;
    *session =
        (struct ompi_session){.number = last_number,
                              .thread_level = provided,
                              .holder = {.object.references = 1, .errhandler = ompi_errhandler_initial()}};
    ompi_errhandler_lend(&session->owner, OMPI_SESSION, &session->holder, errhandler);
    opal_list_append(&sessions, &session->link);
    return session;
}

void ompi_session_destroy(struct ompi_session *session)
{
    opal_list_remove(&session->link);
    ompi_errhandler_release(session->holder.errhandler);
    session->owner.object.kind = OMPI_FREED;
    opal_pool_give(&pool, session);
}

int ompi_session_get(MPI_Session handle, struct ompi_session **session)
{
    *session = (struct ompi_session *)handle;
    if (ompi_is_object(handle, OMPI_SESSION))
        return MPI_SUCCESS;
    ompi_describe_bad_handle("session", handle, "session");
    return MPI_ERR_SESSION;
}

struct ompi_session *ompi_session_numbered(uint32_t number)
{
    OPAL_LIST_EACH (link, &sessions)
        if (OPAL_CONTAINER_OF(link, struct ompi_session, link)->number == number)
            return OPAL_CONTAINER_OF(link, struct ompi_session, link);
    return NULL;
}
