/* Sessions: their process sets, the communicators made from them, their buffers and their errors. */
// run: -n 1
// run: -n 5
// run: -n 4 --mca btl self,tcp
#include "test/support/check_mpi.h"

#include <stdbool.h>

static MPI_Session session;
static MPI_Group all;
static int rank, size;

static void check_info(MPI_Info info, const char *key, const char *expected)
{
    char value[64];
    int flag;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &flag);
    CHECK(flag && strncmp(value, expected, strlen(expected)) == 0);
}

static void check_sets(void)
{
    int count, length = 0;
    char name[MPI_MAX_PSET_NAME_LEN] = "untouched", size_text[16];
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK_EQUAL(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
    CHECK(length == sizeof "mpi://WORLD" && strcmp(name, "untouched") == 0);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
    CHECK(strcmp(name, "mpi://WORLD") == 0);
    length = 9;
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, name);
    CHECK(length == sizeof "mpi://SELF" && strcmp(name, "mpi://SE") == 0);

    MPI_Info info;
    snprintf(size_text, sizeof size_text, "%d", size);
    MPI_Session_get_pset_info(session, "mpi://world", &info);
    check_info(info, "mpi_size", size_text);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    check_info(info, "thread_level", "MPI_THREAD_SINGLE");
    check_info(info, "mpi_memory_alloc_kinds", "mpi,system");
    MPI_Info_free(&info);

    MPI_Group self;
    int in_all;
    MPI_Group_from_session_pset(session, "mpi://SELF", &self);
    MPI_Group_size(self, &count);
    MPI_Group_translate_ranks(self, 1, &(int){0}, all, &in_all);
    CHECK(count == 1 && in_all == rank);
    MPI_Group_free(&self);
}

static MPI_Group every_other(int first)
{
    MPI_Group group = MPI_GROUP_EMPTY;
    if (first < size)
        MPI_Group_range_incl(all, 1, (int[][3]){{first, size - 1, 2}}, &group);
    return group;
}

static int sum_of_every_other(int first)
{
    int sum = 0;
    for (int each = first; each < size; each += 2)
        sum += each;
    return sum;
}

/* Disjoint groups use the same tag, and the same group uses it again. */
static void check_communicators(void)
{
    MPI_Group ours = every_other(rank % 2), theirs = every_other(!(rank % 2));
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_assert_no_any_tag", "true");
    for (int round = 0; round < 3; round++) {
        MPI_Comm comm;
        MPI_Info used;
        MPI_Errhandler handler;
        int sum;
        MPI_Comm_create_from_group(ours, "halves", hints, MPI_ERRORS_RETURN, &comm);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(sum, sum_of_every_other(rank % 2));
        MPI_Comm_get_errhandler(comm, &handler);
        CHECK(handler == MPI_ERRORS_RETURN);
        MPI_Comm_get_info(comm, &used);
        check_info(used, "mpi_assert_no_any_tag", "true");
        MPI_Info_free(&used);
        CHECK_EQUAL(round ? MPI_Comm_free(&comm) : MPI_Comm_disconnect(&comm), MPI_SUCCESS);
        CHECK(comm == MPI_COMM_NULL);
    }
    MPI_Info_free(&hints);

    /* Only the leader, here the last member, knows the remote group. */
    MPI_Comm inter;
    int our_size, their_size, sum;
    MPI_Group_size(ours, &our_size);
    MPI_Group_size(theirs, &their_size);
    bool informed = rank / 2 == our_size - 1;
    MPI_Intercomm_create_from_groups(ours, our_size - 1, informed ? theirs : MPI_GROUP_NULL,
                                     informed ? their_size - 1 : -1, "halves", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    CHECK((inter == MPI_COMM_NULL) == (size == 1));
    if (size > 1) {
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, inter);
        CHECK_EQUAL(sum, sum_of_every_other(!(rank % 2)));
        MPI_Comm_free(&inter);
    }
    MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "none", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter);
    CHECK(inter == MPI_COMM_NULL);
    MPI_Group_free(&ours);
    MPI_Group_free(&theirs);
}

/* The session's buffer serves what is derived from it by any path, and no other session. */
static void check_buffers(void)
{
    static char buffer[2 * MPI_BSEND_OVERHEAD];
    MPI_Session other;
    MPI_Group group, derived;
    MPI_Comm first, second, comm, unrelated;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &other);
    MPI_Group_from_session_pset(other, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "other", MPI_INFO_NULL, MPI_ERRORS_RETURN, &unrelated);
    MPI_Group_free(&group);
    MPI_Comm_create_from_group(all, "first", MPI_INFO_NULL, MPI_ERRORS_RETURN, &first);
    MPI_Comm_split(first, rank, 0, &second);
    MPI_Comm_group(second, &group);
    MPI_Group_union(MPI_GROUP_EMPTY, group, &derived);
    MPI_Comm_create_from_group(derived, "derived", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);

    void *address;
    int small, value = 0;
    MPI_Count large;
    MPI_Request request;
    CHECK_ERROR(MPI_Bsend(&rank, 1, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER, "no buffer");
    CHECK_EQUAL(MPI_Session_attach_buffer(session, buffer, sizeof buffer), MPI_SUCCESS);
    CHECK_ERROR(MPI_Session_attach_buffer(session, buffer, 1), MPI_ERR_BUFFER, "already attached");
    CHECK_ERROR(MPI_Bsend(&rank, 1, MPI_INT, 0, 0, unrelated), MPI_ERR_BUFFER, "no buffer");
    CHECK_EQUAL(MPI_Bsend(&size, 1, MPI_INT, 0, 0, comm), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Session_iflush_buffer(session, &request), MPI_SUCCESS);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Session_flush_buffer(session), MPI_SUCCESS);
    MPI_Session_detach_buffer(session, &address, &small);
    CHECK(value == size && address == buffer && small == sizeof buffer);
    MPI_Session_attach_buffer_c(session, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Session_detach_buffer_c(session, &address, &large);
    CHECK(address == MPI_BUFFER_AUTOMATIC && large == 0);

    MPI_Group_free(&group);
    MPI_Group_free(&derived);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&second);
    MPI_Comm_free(&first);
    MPI_Comm_free(&unrelated);
    MPI_Session_finalize(&other);
}

static int handled;

static void on_session_error(MPI_Session *where, int *code, ...)
{
    CHECK(*where == MPI_SESSION_NULL);
    handled = *code;
}

static void on_comm_error(MPI_Comm *where, int *code, ...)
{
    CHECK(*where == MPI_COMM_NULL);
    handled = *code;
}

/* The library has not started yet. */
static void check_bad_init(void)
{
    MPI_Errhandler handler;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "plenty");
    MPI_Session_create_errhandler(on_session_error, &handler);
    CHECK_ERROR(MPI_Session_init(info, handler, &session), MPI_ERR_INFO_VALUE, "thread_level is \"plenty\"");
    CHECK(handled == MPI_ERR_INFO_VALUE && session == MPI_SESSION_NULL);
    CHECK_ERROR(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL), MPI_ERR_ARG, "session is NULL");
    MPI_Errhandler_free(&handler);
    MPI_Info_free(&info);
}

static void on_error_of_session(MPI_Session *where, int *code, ...)
{
    CHECK(*where == session);
    handled = *code;
}

static void check_handlers(void)
{
    MPI_Errhandler usual, handler, current;
    MPI_Session_get_errhandler(session, &usual);
    MPI_Session_create_errhandler(on_error_of_session, &handler);
    MPI_Session_set_errhandler(session, handler);
    MPI_Session_get_errhandler(session, &current);
    CHECK(current == handler && current != usual);
    MPI_Errhandler_free(&current);
    MPI_Errhandler_free(&handler);
    CHECK_EQUAL(MPI_Session_call_errhandler(session, MPI_ERR_IO), MPI_SUCCESS);
    CHECK_EQUAL(handled, MPI_ERR_IO);
    MPI_Session_set_errhandler(session, usual);
}

static void check_bad_arguments(void)
{
    static char long_tag[MPI_MAX_STRINGTAG_LEN + 1];
    MPI_Info none = MPI_INFO_NULL, info;
    MPI_Errhandler returns = MPI_ERRORS_RETURN, handler;
    MPI_Group group;
    MPI_Comm comm;
    CHECK_ERROR(MPI_Session_get_nth_pset(session, none, 2, &(int){0}, NULL), MPI_ERR_ARG, "n is 2");
    CHECK_ERROR(MPI_Session_get_nth_pset(session, none, 0, &(int){5}, NULL), MPI_ERR_ARG,
                "pset_name is NULL");
    CHECK_ERROR(MPI_Session_get_pset_info(session, "mpi://MARS", &info), MPI_ERR_ARG, "\"mpi://MARS\"");
    CHECK_ERROR(MPI_Group_from_session_pset(session, NULL, &group), MPI_ERR_ARG, "pset_name is NULL");
    memset(long_tag, 't', MPI_MAX_STRINGTAG_LEN);
    CHECK_ERROR(MPI_Comm_create_from_group(all, long_tag, none, returns, &comm), MPI_ERR_ARG,
                "longer than 1023");
    CHECK_ERROR(MPI_Intercomm_create_from_groups(all, size, all, 0, "", none, returns, &comm), MPI_ERR_RANK,
                "local_leader");
    CHECK_ERROR(MPI_Intercomm_create_from_groups(all, 0, all, 0, "", none, returns, &comm), MPI_ERR_GROUP,
                "in local_group too");
    MPI_Comm_create_errhandler(on_comm_error, &handler);
    CHECK_ERROR(MPI_Comm_create_from_group(MPI_GROUP_NULL, "", none, handler, &comm), MPI_ERR_GROUP,
                "MPI_GROUP_NULL");
    CHECK(handled == MPI_ERR_GROUP && comm == MPI_COMM_NULL);
    MPI_Errhandler_free(&handler);
    MPI_Group_excl(all, 1, &rank, &group);
    if (size > 1)
        CHECK_ERROR(MPI_Comm_create_from_group(group, "", none, returns, &comm), MPI_ERR_GROUP,
                    "does not contain this process");
    MPI_Group_free(&group);
}

int main(void)
{
    check_bad_init();
    CHECK_EQUAL(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &rank);
    MPI_Group_size(all, &size);
    check_sets();
    check_communicators();
    check_buffers();
    check_handlers();
    check_bad_arguments();
    MPI_Group_free(&all);
    CHECK_EQUAL(MPI_Session_finalize(&session), MPI_SUCCESS);
    CHECK(session == MPI_SESSION_NULL);
    return 0;
}
