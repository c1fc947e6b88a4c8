/* MPI_T's events and their source, and a tool's own thread. */
// run: -n 1
// run: -n 1 -- multiple
#include "test/support/check_mpi.h"

#include <pthread.h>
#include <stdatomic.h>

#define OK(call) CHECK_EQUAL(call, MPI_SUCCESS)

static MPI_T_cb_safety needed;

struct log {
    MPI_Count calls, dropped, ends, elements[3], timestamp;
    MPI_Count free_at; /* the call in which the callback frees its own registration */
};

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *log)
{
    CHECK(registration && safety == needed);
    ((struct log *)log)->ends++;
}

static void on_event(MPI_T_event_instance instance, MPI_T_event_registration registration,
                     MPI_T_cb_safety safety, void *user_data)
{
    struct log *log = user_data;
    MPI_Count first, previous = log->timestamp;
    int source = -1, size;
    OK(MPI_T_event_copy(instance, log->elements));
    OK(MPI_T_event_read(instance, 0, &first));
    OK(MPI_T_event_get_timestamp(instance, &log->timestamp));
    OK(MPI_T_event_get_source(instance, &source));
    CHECK_EQUAL(MPI_T_event_read(instance, 3, &first), MPI_T_ERR_INVALID_INDEX);
    CHECK(safety == needed && first == log->elements[0] && log->timestamp >= previous && source == 0);
    OK(MPI_Comm_size(MPI_COMM_WORLD, &size)); /* no lock is held */
    if (++log->calls == log->free_at)
        OK(MPI_T_event_handle_free(registration, log, on_free));
    CHECK_EQUAL(log->ends, 0);
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                       MPI_T_cb_safety safety, void *log)
{
    CHECK(registration && source == 0 && safety == needed);
    ((struct log *)log)->dropped += count;
}

static MPI_T_event_registration listen_to(const char *name, MPI_T_cb_safety safety, struct log *log)
{
    int index;
    MPI_T_event_registration registration;
    OK(MPI_T_event_get_index(name, &index));
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, safety, MPI_INFO_NULL, log, on_event));
    OK(MPI_T_event_set_dropped_handler(registration, on_dropped));
    return registration;
}

static void poll(void)
{
    for (int i = 0; i < 3; i++)
        MPI_Iprobe(0, 12345, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
}

/* A send to self that is offered, and arrives unexpected. */
static void offer(int tag, int bytes)
{
    char out[16] = "", in[16];
    MPI_Request request;
    MPI_Issend(out, bytes, MPI_BYTE, 0, tag, MPI_COMM_SELF, &request);
    MPI_Probe(0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Recv(in, bytes, MPI_BYTE, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    poll();
}

static void check_no_hints(MPI_Info info)
{
    int keys = -1;
    MPI_Info_get_nkeys(info, &keys);
    CHECK_EQUAL(keys, 0);
    MPI_Info_free(&info);
}

static void descriptions(void)
{
    int index, count = 2;
    char name[32];
    MPI_Datatype types[3] = {0};
    MPI_Aint displacements[3];
    MPI_T_enum elements;
    MPI_Info info;
    MPI_T_event_get_index("pml_unexpected", &index);
    OK(MPI_T_event_get_info(index, name, &(int){sizeof name}, NULL, types, displacements, &count, &elements,
                            &info, NULL, NULL, NULL));
    CHECK(strcmp(name, "pml_unexpected") == 0 && count == 3);
    CHECK(types[1] == MPI_COUNT && displacements[1] == sizeof(MPI_Count) && !types[2]);
    check_no_hints(info);
    MPI_T_enum_get_item(elements, 2, NULL, name, &(int){sizeof name});
    CHECK(strcmp(name, "bytes") == 0);

    MPI_Count ticks, now;
    OK(MPI_T_source_get_num(&count));
    CHECK_EQUAL(count, 1);
    OK(MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, NULL, &ticks, NULL, NULL));
    double before = MPI_Wtime();
    OK(MPI_T_source_get_timestamp(0, &now));
    CHECK(before - 1e-6 <= (double)now / (double)ticks && (double)now / (double)ticks <= MPI_Wtime() + 1e-6);
    CHECK_EQUAL(MPI_T_source_get_timestamp(1, &now), MPI_T_ERR_INVALID_INDEX);
}

static void hints_are_ignored(MPI_T_event_registration registration)
{
    MPI_Info info;
    OK(MPI_T_event_handle_set_info(registration, MPI_INFO_ENV));
    OK(MPI_T_event_handle_get_info(registration, &info));
    check_no_hints(info);
    OK(MPI_T_event_callback_set_info(registration, needed, MPI_INFO_ENV));
    OK(MPI_T_event_callback_get_info(registration, needed, &info));
    check_no_hints(info);
    CHECK_EQUAL(MPI_T_event_callback_set_info(registration, 1, MPI_INFO_ENV), MPI_T_ERR_INVALID);
}

static void delivery(void)
{
    struct log safe = {0}, unsafe = {0}, once = {.free_at = 1};
    MPI_Count before, after;
    MPI_T_event_registration first = listen_to("pml_unexpected", MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE, &safe);
    MPI_T_event_registration second = listen_to("pml_unexpected", MPI_T_CB_REQUIRE_NONE, &unsafe);
    listen_to("pml_offered", needed, &once);
    hints_are_ignored(first);
    MPI_T_source_get_timestamp(0, &before);
    offer(5, 11);
    offer(6, 12);
    MPI_T_source_get_timestamp(0, &after);
    CHECK(safe.calls == 2 && safe.elements[0] == 0 && safe.elements[1] == 6 && safe.elements[2] == 12);
    CHECK(before <= safe.timestamp && safe.timestamp <= after);
    CHECK(once.calls == 1 && once.ends == 1 && once.elements[2] == 11);
    CHECK_EQUAL(needed == MPI_T_CB_REQUIRE_NONE ? unsafe.calls : unsafe.dropped, 2);

    OK(MPI_T_event_register_callback(first, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE, MPI_INFO_NULL, NULL, NULL));
    OK(MPI_T_event_handle_free(second, &unsafe, on_free));
    offer(7, 1);
    CHECK(safe.calls == 2 && unsafe.calls + unsafe.dropped == 2 && unsafe.ends == 1);
    CHECK_EQUAL(MPI_T_event_handle_free(second, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_event_handle_free(first, NULL, NULL));
}

/* Nothing polls between the sends that one call starts. */
static void overflow_is_counted(void)
{
    enum { SENDS = 1500 };
    static MPI_Request requests[SENDS];
    struct log log = {0};
    MPI_T_event_registration registration = listen_to("pml_offered", needed, &log);
    for (int i = 0; i < SENDS; i++)
        MPI_Ssend_init(NULL, 0, MPI_BYTE, 0, i, MPI_COMM_SELF, &requests[i]);
    MPI_Startall(SENDS, requests);
    OK(MPI_T_event_handle_free(registration, &log, on_free));
    CHECK(log.calls == 1024 && log.dropped == SENDS - 1024 && log.ends == 1 && log.elements[1] == 1023);
    for (int i = 0; i < SENDS; i++)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, i, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Waitall(SENDS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < SENDS; i++)
        MPI_Request_free(&requests[i]);
}

static atomic_bool sampling, finished;

/* It may run at any level of thread support, and its resets lose nothing. */
static void *sample(void *total)
{
    int index;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_get_index("pml_rendezvous_sends", MPI_T_PVAR_CLASS_COUNTER, &index);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0});
    MPI_T_pvar_start(session, handle);
    sampling = true;
    for (bool last = false; !last; sched_yield()) {
        unsigned long long value;
        last = finished;
        OK(MPI_T_pvar_readreset(session, handle, &value));
        *(unsigned long long *)total += value;
    }
    MPI_T_pvar_session_free(&session);
    return NULL;
}

static void a_thread_samples(void)
{
    pthread_t thread;
    unsigned long long total = 0;
    CHECK_EQUAL(pthread_create(&thread, NULL, sample, &total), 0);
    while (!sampling)
        sched_yield();
    for (int i = 0; i < 2000; i++)
        offer(i, 1);
    finished = true;
    pthread_join(thread, NULL);
    CHECK_EQUAL(total, 2000);
}

int main(int argc, char **argv)
{
    struct log connections = {.elements = {-1}};
    needed = argc > 1 ? MPI_T_CB_REQUIRE_THREAD_SAFE : MPI_T_CB_REQUIRE_NONE;
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &(int){0}));
    descriptions();
    listen_to("pml_connected", needed, &connections);
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    delivery();
    overflow_is_counted();
    a_thread_samples();
    CHECK(connections.calls == 1 && connections.elements[0] == 0);
    MPI_Finalize();
    return MPI_T_finalize();
}
