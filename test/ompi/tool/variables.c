/* MPI_T's control and performance variables, enumerations and categories. */
// run: -n 2 --mca pml_eager_limit 2K --mca coll_window 7
#include "test/support/check_mpi.h"

#include <stdbool.h>

#define OK(call) CHECK_EQUAL(call, MPI_SUCCESS)

static MPI_T_cvar_handle cvar(const char *name, MPI_Datatype expected_type)
{
    int index, count;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, NULL, NULL, NULL, NULL, NULL));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(type == expected_type && count == (type == MPI_CHAR ? 4096 : 1));
    return handle;
}

static int read_int(MPI_T_cvar_handle handle)
{
    int value = -1;
    OK(MPI_T_cvar_read(handle, &value));
    return value;
}

static void initialisation_nests(void)
{
    int count, provided;
    CHECK_EQUAL(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_init_thread(3, &provided), MPI_T_ERR_INVALID);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    MPI_T_cvar_handle window = cvar("coll_window", MPI_INT);
    OK(MPI_T_finalize());
    CHECK_EQUAL(read_int(window), 7);
    OK(MPI_T_finalize());
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    CHECK_EQUAL(MPI_T_cvar_read(window, &count), MPI_T_ERR_INVALID_HANDLE);
}

static void strings_are_cut_and_measured(void)
{
    int index, name_length = 5, desc_length = 0, scope;
    char name[8] = "???????", desc[2] = "?";
    MPI_T_cvar_get_index("coll_window", &index);
    OK(MPI_T_cvar_get_info(index, name, &name_length, NULL, NULL, NULL, desc, &desc_length, NULL, &scope));
    CHECK(memcmp(name, "coll\0??", 8) == 0 && name_length == sizeof "coll_window");
    CHECK(desc[0] == '?' && desc_length > 20 && scope == MPI_T_SCOPE_ALL_EQ);
    CHECK_EQUAL(MPI_T_cvar_get_index("coll", &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQUAL(MPI_T_cvar_handle_alloc(-1, NULL, &(MPI_T_cvar_handle){0}, &index), MPI_T_ERR_INVALID_INDEX);
}

static void writes_before_init(void)
{
    MPI_T_cvar_handle limit = cvar("pml_eager_limit", MPI_COUNT), stale = limit;
    MPI_Count size;
    MPI_T_cvar_read(limit, &size);
    CHECK_EQUAL(size, 2048);
    OK(MPI_T_cvar_write(limit, &(MPI_Count){100}));
    CHECK_EQUAL(MPI_T_cvar_write(limit, &(MPI_Count){-1}), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_handle_free(&limit));
    CHECK(limit == MPI_T_CVAR_HANDLE_NULL);
    CHECK_EQUAL(MPI_T_cvar_read(stale, &size), MPI_T_ERR_INVALID_HANDLE);

    char text[4096];
    MPI_T_cvar_handle excluded = cvar("btl_tcp_if_exclude", MPI_CHAR),
                      direct = cvar("btl_sm_direct", MPI_INT);
    OK(MPI_T_cvar_write(excluded, "first"));
    OK(MPI_T_cvar_write(excluded, "second"));
    memset(text, 'x', sizeof text);
    CHECK_EQUAL(MPI_T_cvar_write(excluded, text), MPI_T_ERR_INVALID);
    MPI_T_cvar_read(excluded, text);
    CHECK(strcmp(text, "second") == 0);
    OK(MPI_T_cvar_write(excluded, ""));
    CHECK_EQUAL(read_int(direct), true);
    CHECK_EQUAL(MPI_T_cvar_write(direct, &(int){2}), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_write(direct, &(int){false}));
    CHECK_EQUAL(read_int(direct), false);
}

static MPI_T_pvar_handle pvar(MPI_T_pvar_session session, const char *name, int class)
{
    int index, count, found_class, readonly, continuous;
    MPI_Datatype type;
    MPI_T_pvar_handle handle;
    CHECK_EQUAL(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_TIMER, &index), MPI_T_ERR_INVALID_NAME);
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_get_info(index, NULL, NULL, NULL, &found_class, &type, NULL, NULL, NULL, NULL, &readonly,
                           &continuous, NULL));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    CHECK(found_class == class && type == MPI_UNSIGNED_LONG_LONG && count == 1);
    CHECK(readonly == continuous && continuous == (class == MPI_T_PVAR_CLASS_LEVEL));
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long long value = -1;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void to_self(int bytes)
{
    static char out[200], in[200];
    MPI_Sendrecv(out, bytes, MPI_BYTE, 0, 0, in, bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void sessions_count_apart(void)
{
    MPI_T_pvar_session one, two;
    OK(MPI_T_pvar_session_create(&one));
    OK(MPI_T_pvar_session_create(&two));
    MPI_T_pvar_handle eager = pvar(one, "pml_self_eager_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle large = pvar(one, "pml_self_rendezvous_messages", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle other = pvar(two, "pml_self_eager_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    to_self(1);
    OK(MPI_T_pvar_start(one, MPI_T_PVAR_ALL_HANDLES));
    to_self(100);
    to_self(101); /* the limit that was written, and not that of mpirun */
    OK(MPI_T_pvar_start(two, other));
    to_self(2);
    OK(MPI_T_pvar_stop(one, eager));
    to_self(4);
    CHECK(value_of(one, eager) == 102 && value_of(one, large) == 1 && value_of(two, other) == 6);
    unsigned long long value;
    OK(MPI_T_pvar_readreset(two, other, &value));
    OK(MPI_T_pvar_reset(one, large));
    OK(MPI_T_pvar_write(one, eager, &(unsigned long long){1000}));
    OK(MPI_T_pvar_start(one, eager));
    to_self(8);
    CHECK(value == 6 && value_of(two, other) == 8 && value_of(one, large) == 0 &&
          value_of(one, eager) == 1008);

    CHECK_EQUAL(MPI_T_pvar_read(one, other, &value), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQUAL(MPI_T_pvar_read(one, MPI_T_PVAR_ALL_HANDLES, &value), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_handle_free(two, &other));
    CHECK(other == MPI_T_PVAR_HANDLE_NULL);
    OK(MPI_T_pvar_session_free(&one));
    CHECK_EQUAL(MPI_T_pvar_read(one, eager, &value), MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_pvar_session_free(&two));
}

static void queues_and_transports(MPI_T_pvar_session session, int peer)
{
    char name[64], data[3] = "";
    snprintf(name, sizeof name, "pml_%s_eager_bytes", test_transport());
    MPI_T_pvar_handle bytes = pvar(session, name, MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle posted = pvar(session, "pml_posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle unexpected = pvar(session, "pml_unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    CHECK_EQUAL(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQUAL(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 9, MPI_COMM_SELF, &requests[i]);
    for (int tag = 0; tag < 3; tag++)
        MPI_Send(data, 3, MPI_BYTE, peer, tag, MPI_COMM_WORLD);
    MPI_Probe(peer, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(value_of(session, bytes) == 9 && value_of(session, posted) == 2 &&
          value_of(session, unexpected) == 3);
    for (int tag = 0; tag < 3; tag++)
        MPI_Recv(data, 3, MPI_BYTE, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Cancel(&requests[0]);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 9, MPI_COMM_SELF);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(value_of(session, posted) == 0 && value_of(session, unexpected) == 0);
}

static int item_named(const char *variable, const char *wanted)
{
    int index, count, value = -1;
    char name[64];
    MPI_T_enum items;
    MPI_T_cvar_get_index(variable, &index);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, &items, NULL, NULL, NULL, NULL);
    OK(MPI_T_enum_get_info(items, &count, name, &(int){sizeof name}));
    CHECK(strcmp(name, variable) == 0);
    CHECK_EQUAL(MPI_T_enum_get_item(items, count, &value, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQUAL(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &count, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
    for (int i = 0; strcmp(name, wanted) != 0; i++)
        OK(MPI_T_enum_get_item(items, i, &value, name, &(int){sizeof name}));
    return value;
}

static uint64_t messages_of_allreduce(void)
{
    int numbers[8] = {0};
    uint64_t before = test_counter("pml_eager_sends");
    MPI_Allreduce(MPI_IN_PLACE, numbers, 8, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return test_counter("pml_eager_sends") - before;
}

static void writes_after_init(void)
{
    CHECK_EQUAL(MPI_T_cvar_write(cvar("pml_eager_limit", MPI_COUNT), &(MPI_Count){1}),
                MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_cvar_handle algorithm = cvar("coll_allreduce_algorithm", MPI_INT);
    CHECK_EQUAL(MPI_T_cvar_write(algorithm, &(int){99}), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_write(algorithm, &(int){item_named("coll_allreduce_algorithm", "doubling")}));
    for (int call = 0; call < 16; call++) /* a communicator's first collectives also send headers */
        messages_of_allreduce();
    CHECK_EQUAL(messages_of_allreduce(), 1);
    OK(MPI_T_cvar_write(algorithm, &(int){item_named("coll_allreduce_algorithm", "halving")}));
    CHECK_EQUAL(messages_of_allreduce(), 2);
    CHECK_EQUAL(item_named("btl_sm_direct", "true"), 1);
}

static bool holds(const char *category, int list(int, int, int[]), int member)
{
    int index, members[200];
    bool found = false;
    memset(members, -1, sizeof members);
    OK(MPI_T_category_get_index(category, &index));
    OK(list(index, 200, members));
    for (int i = 0; i < 200; i++)
        found |= members[i] == member;
    return found;
}

static void categories_hold_everything_once(void)
{
    int categories, all[3], sum[3] = {0}, index;
    OK(MPI_T_category_get_num(&categories));
    OK(MPI_T_cvar_get_num(&all[0]));
    OK(MPI_T_pvar_get_num(&all[1]));
    OK(MPI_T_event_get_num(&all[2]));
    for (int i = 0, counts[3]; i < categories; i++) {
        OK(MPI_T_category_get_info(i, NULL, NULL, NULL, NULL, &counts[0], &counts[1], NULL));
        OK(MPI_T_category_get_num_events(i, &counts[2]));
        for (int sort = 0; sort < 3; sort++)
            sum[sort] += counts[sort];
    }
    CHECK(memcmp(sum, all, sizeof sum) == 0);
    MPI_T_category_get_index("btl_sm", &index);
    CHECK(holds("btl", MPI_T_category_get_categories, index));
    MPI_T_cvar_get_index("btl_sm_rings", &index);
    CHECK(holds("btl_sm", MPI_T_category_get_cvars, index) && !holds("pml", MPI_T_category_get_cvars, index));
    MPI_T_pvar_get_index("cuda_staged_bytes", MPI_T_PVAR_CLASS_AGGREGATE, &index);
    CHECK(holds("cuda", MPI_T_category_get_pvars, index));
    MPI_T_event_get_index("pml_unexpected", &index);
    CHECK(holds("pml", MPI_T_category_get_events, index));
    CHECK_EQUAL(MPI_T_category_get_cvars(categories, 0, NULL), MPI_T_ERR_INVALID_INDEX);
}

int main(void)
{
    initialisation_nests();
    strings_are_cut_and_measured();
    writes_before_init();
    int stamps[2], indices[2], rank;
    MPI_T_pvar_session session;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle sends = pvar(session, "pml_eager_sends", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_start(session, sends);
    OK(MPI_T_category_changed(&stamps[0]));
    MPI_T_pvar_get_index("rcache_misses", MPI_T_PVAR_CLASS_COUNTER, &indices[0]);

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    OK(MPI_T_category_changed(&stamps[1]));
    MPI_T_pvar_get_index("rcache_misses", MPI_T_PVAR_CLASS_COUNTER, &indices[1]);
    CHECK(stamps[1] > stamps[0] && indices[1] == indices[0]); /* the transports' counters came */
    sessions_count_apart();
    writes_after_init();
    queues_and_transports(session, 1 - rank);
    MPI_Finalize();

    categories_hold_everything_once();
    CHECK_EQUAL(value_of(session, sends), test_counter("pml_eager_sends"));
    return MPI_T_finalize();
}
