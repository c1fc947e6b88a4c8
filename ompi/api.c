/* The slow paths of the API boundary: threads, calls at the wrong time, failures, and checks of arguments. */
#include "ompi/api.h"

#include "ompi/comm/comm.h"
#include "ompi/error/errhandler.h"
#include "ompi/runtime/runtime.h"
#include "ompi/runtime/stats.h"

#include <stdio.h>

bool ompi_unguarded;

/* Per thread, because the lock may be dropped between the blame and the exit. It holds a reference. */
static _Thread_local struct ompi_comm *blamed;

void ompi_enter_guarded(const char *call)
{
    enum ompi_phase phase = atomic_load(&ompi_phase);
    if (phase != OMPI_RUNNING)
        opal_fatal("%s was called %s", call,
                   phase == OMPI_BEFORE_INIT                          ? "before MPI_Init"
                   : atomic_load(&ompi_world_phase) == OMPI_FINALIZED ? "after MPI_Finalize"
                                                                      : "with no session open");
    if (OPAL_UNLIKELY(ompi_stats_on))
        ompi_stats_enter(call);
    opal_lock();
}

void ompi_blame(struct ompi_comm *comm)
{
    if (comm && !blamed)
        blamed = ompi_comm_retain(comm);
}

static OPAL_COLD int raise_error(int error, void *handle, const char *call)
{
    if (atomic_load(&ompi_phase) != OMPI_RUNNING && !blamed)
        return ompi_error_raise(NULL, error, call);
    ompi_blame(ompi_errhandler_holder(handle));
    ompi_blame(&ompi_comm_self);
    struct ompi_comm *comm = blamed;
    blamed = NULL;
    error = ompi_error_raise(comm, error, call);
    ompi_comm_release(comm);
    return error;
}

int ompi_leave_guarded(int error, void *handle, const char *call)
{
    if (error)
        error = raise_error(error, handle, call);
    if (OPAL_UNLIKELY(ompi_stats_on))
        ompi_stats_leave();
    opal_unlock();
    return error;
}

int ompi_leave_anytime(int error, const char *call)
{
    /* A handler may call MPI, and only a lock taken by opal_lock is dropped around it. */
    opal_unlock_threaded();
    if (!error)
        return MPI_SUCCESS;
    opal_lock();
    error = raise_error(error, MPI_COMM_SELF, call);
    opal_unlock();
    return error;
}

int ompi_check_text(const char *argument, const char *text, size_t capacity, int error_class)
{
    if (!text)
        return OPAL_ERROR(error_class, "%s is NULL", argument);
    if (strnlen(text, capacity) == capacity)
        return OPAL_ERROR(error_class, "%s (\"%.20s...\") is longer than %zu characters", argument, text,
                          capacity - 1);
    return MPI_SUCCESS;
}

int ompi_check_rank(const char *argument, int rank, int size)
{
    if (rank >= 0 && rank < size)
        return MPI_SUCCESS;
    if (size == 0)
        return OPAL_ERROR(MPI_ERR_RANK, "%s is %d, but the group is empty", argument, rank);
    return OPAL_ERROR(MPI_ERR_RANK, "%s is %d, but the ranks are 0 to %d", argument, rank, size - 1);
}

int ompi_check_rank_at(const char *argument, const int *ranks, int index, int size)
{
    if (ranks[index] >= 0 && ranks[index] < size)
        return MPI_SUCCESS;
    char element[64];
    snprintf(element, sizeof element, "%s[%d]", argument, index);
    return ompi_check_rank(element, ranks[index], size);
}

int ompi_check_ranks(const char *argument, const int *ranks, int count, int size)
{
    if (count > 0)
        OPAL_TRY(ompi_check_pointer(argument, ranks));
    for (int i = 0; i < count; i++)
        OPAL_TRY(ompi_check_rank_at(argument, ranks, i, size));
    return MPI_SUCCESS;
}

int ompi_check_neighbors(const char *argument, const int *ranks, int count, int size)
{
    if (count > 0)
        OPAL_TRY(ompi_check_pointer(argument, ranks));
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL)
            OPAL_TRY(ompi_check_rank_at(argument, ranks, i, size));
    return MPI_SUCCESS;
}

int ompi_check_array(const char *argument, const void *array, const char *length_argument, int length)
{
    if (length < 0)
        return OPAL_ERROR(MPI_ERR_ARG, "%s is %d, but must not be negative", length_argument, length);
    return length > 0 ? ompi_check_pointer(argument, array) : MPI_SUCCESS;
}

void ompi_describe_bad_handle(const char *argument, const void *handle, const char *what)
{
    static const void *const null_handles[] = {MPI_COMM_NULL,    MPI_DATATYPE_NULL, MPI_ERRHANDLER_NULL,
                                               MPI_FILE_NULL,    MPI_GROUP_NULL,    MPI_INFO_NULL,
                                               MPI_MESSAGE_NULL, MPI_OP_NULL,       MPI_REQUEST_NULL,
                                               MPI_SESSION_NULL, MPI_WIN_NULL};
    static const char *const null_names[] = {"COMM",    "DATATYPE", "ERRHANDLER", "FILE",    "GROUP", "INFO",
                                             "MESSAGE", "OP",       "REQUEST",    "SESSION", "WIN"};
    for (size_t i = 0; i < OPAL_COUNT_OF(null_handles); i++)
        if (handle == null_handles[i]) {
            opal_error_describe("%s is MPI_%s_NULL, which is not a valid %s", argument, null_names[i], what);
            return;
        }
    if (ompi_is_object(handle, OMPI_FREED))
        opal_error_describe("%s is %p, a %s that has been freed", argument, handle, what);
    else if (ompi_is_object(handle, OMPI_UNFINISHED))
        opal_error_describe("%s is %p, a %s whose creation has not finished", argument, handle, what);
    else
        opal_error_describe("%s is %#" PRIxPTR ", which is not a valid %s", argument, (uintptr_t)handle,
                            what);
}

int ompi_name_set(const char *argument, const char *text, char **name)
{
    OPAL_TRY(ompi_check_pointer(argument, text));
    int length = (int)strnlen(text, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    free(*name);
    *name = opal_format("%.*s", length, text);
    return MPI_SUCCESS;
}

int ompi_name_get(const char *argument, const char *name, char *text, int *resultlen)
{
    OPAL_TRY(ompi_check_pointer(argument, text));
    OPAL_TRY(ompi_check_pointer("resultlen", resultlen));
    *resultlen = (int)(stpcpy(text, name ?: "") - text);
    return MPI_SUCCESS;
}
