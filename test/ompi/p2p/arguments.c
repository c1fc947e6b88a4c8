/* Bad arguments get the right class, and a message with the call, the argument, its value and the rank. */
// run: -n 2
#include "test/ompi/p2p/suite.h"

static int data[4], flag, index_of, indices[2];
static MPI_Request request;
static MPI_Message message;
static MPI_Status status;

/* The arguments that calls share, and how the standard names them in the call being tried. */
static struct {
    void *buf;
    int count;
    MPI_Datatype type;
    int rank, tag;
    MPI_Comm comm;
} given;

struct names {
    const char *buf, *count, *type, *rank, *tag;
};

static const struct names of_send = {"buf", "count", "datatype", "dest", "tag"},
                          of_recv = {"buf", "count", "datatype", "source", "tag"},
                          of_send_half = {"sendbuf", "sendcount", "sendtype", "dest", "sendtag"},
                          of_recv_half = {"recvbuf", "recvcount", "recvtype", "source", "recvtag"},
                          of_replaced_send = {"buf", "count", "datatype", "dest", "sendtag"},
                          of_replaced_recv = {"buf", "count", "datatype", "source", "recvtag"},
                          of_probe = {.rank = "source", .tag = "tag"};

static MPI_Datatype uncommitted;
static int expected_class;
static char expected_text[100];

static bool expect(int error_class, const char *name, const char *value)
{
    expected_class = error_class;
    if (name)
        snprintf(expected_text, sizeof expected_text, "%s %s", name, value);
    return name;
}

enum { FAULTS = 12 };

/* Makes one argument bad, or says that this fault is none for the call. */
static bool spoil(int fault, const struct names *names)
{
    bool sends = strcmp(names->rank, "dest") == 0;
    given = (__typeof__(given)){data, 1, MPI_INT, peer, 0, WORLD};
    switch (fault) {
    case 0:
        given.buf = NULL;
        return expect(MPI_ERR_BUFFER, names->buf, "is NULL");
    case 1:
        given.count = -3;
        return expect(MPI_ERR_COUNT, names->count, "is -3");
    case 2:
        given.type = MPI_DATATYPE_NULL;
        return expect(MPI_ERR_TYPE, names->type, "is ");
    case 3:
        given.type = uncommitted;
        return expect(MPI_ERR_TYPE, names->type, "");
    case 4:
        given.type = (MPI_Datatype)WORLD;
        return expect(MPI_ERR_TYPE, names->type, "");
    case 5:
        given.rank = 2;
        return expect(MPI_ERR_RANK, names->rank, "is 2");
    case 6:
        given.rank = -77;
        return expect(MPI_ERR_RANK, names->rank, "is -77");
    case 7:
        given.rank = MPI_ANY_SOURCE;
        return sends && expect(MPI_ERR_RANK, names->rank, "is ");
    case 8:
        given.tag = -77;
        return expect(MPI_ERR_TAG, names->tag, "is -77");
    case 9:
        given.tag = MPI_ANY_TAG;
        return sends && expect(MPI_ERR_TAG, names->tag, "is ");
    case 10:
        given.comm = MPI_COMM_NULL;
        return expect(MPI_ERR_COMM, "comm", "is ");
    default:
        given.comm = (MPI_Comm)uncommitted;
        return expect(MPI_ERR_COMM, "comm", "");
    }
}

static void check_refusal(int line, const char *call, int error)
{
    char rank_text[20];
    snprintf(rank_text, sizeof rank_text, "rank %d", rank);
    const char *parts[] = {expected_text, call, rank_text};
    for (int i = 0; i < 3; i++)
        test_error(__FILE__, line, call, error, expected_class, parts[i]);
}

#define TRY_FAULTS(names, call, ...) \
    for (int fault = 0; fault < FAULTS; fault++) \
        if (spoil(fault, &(names))) \
    check_refusal(__LINE__, #call, call(__VA_ARGS__))
#define TRY_BOTH(names, call, ...) \
    TRY_FAULTS(names, call, __VA_ARGS__); \
    TRY_FAULTS(names, call##_c, __VA_ARGS__)

#define DATA given.buf, given.count, given.type
#define ADDRESS given.rank, given.tag
#define GOOD_HALF &data[2], 1, MPI_INT, peer, 0

static void bad_envelopes_and_buffers(void)
{
    TRY_BOTH(of_send, MPI_Send, DATA, ADDRESS, given.comm);
    TRY_BOTH(of_send, MPI_Bsend, DATA, ADDRESS, given.comm);
    TRY_BOTH(of_send, MPI_Ssend, DATA, ADDRESS, given.comm);
    TRY_BOTH(of_send, MPI_Rsend, DATA, ADDRESS, given.comm);
    TRY_BOTH(of_send, MPI_Isend, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_send, MPI_Ibsend, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_send, MPI_Issend, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_send, MPI_Irsend, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_send, MPI_Send_init, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_send, MPI_Bsend_init, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_send, MPI_Ssend_init, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_send, MPI_Rsend_init, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_recv, MPI_Recv, DATA, ADDRESS, given.comm, &status);
    TRY_BOTH(of_recv, MPI_Irecv, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_recv, MPI_Recv_init, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_send_half, MPI_Sendrecv, DATA, ADDRESS, GOOD_HALF, given.comm, &status);
    TRY_BOTH(of_recv_half, MPI_Sendrecv, GOOD_HALF, DATA, ADDRESS, given.comm, &status);
    TRY_BOTH(of_send_half, MPI_Isendrecv, DATA, ADDRESS, GOOD_HALF, given.comm, &request);
    TRY_BOTH(of_recv_half, MPI_Isendrecv, GOOD_HALF, DATA, ADDRESS, given.comm, &request);
    TRY_BOTH(of_replaced_send, MPI_Sendrecv_replace, DATA, ADDRESS, peer, 0, given.comm, &status);
    TRY_BOTH(of_replaced_recv, MPI_Sendrecv_replace, DATA, peer, 0, ADDRESS, given.comm, &status);
    TRY_BOTH(of_replaced_send, MPI_Isendrecv_replace, DATA, ADDRESS, peer, 0, given.comm, &request);
    TRY_BOTH(of_replaced_recv, MPI_Isendrecv_replace, DATA, peer, 0, ADDRESS, given.comm, &request);
    TRY_FAULTS(of_probe, MPI_Probe, ADDRESS, given.comm, &status);
    TRY_FAULTS(of_probe, MPI_Iprobe, ADDRESS, given.comm, &flag, &status);
    TRY_FAULTS(of_probe, MPI_Mprobe, ADDRESS, given.comm, &message, &status);
    TRY_FAULTS(of_probe, MPI_Improbe, ADDRESS, given.comm, &flag, &message, &status);
    CHECK_ERROR(MPI_Send_c(data, INT64_MAX / 2, MPI_INT, peer, 0, WORLD), MPI_ERR_COUNT,
                "4611686018427387903");
}

static void missing_outputs(void)
{
    request = MPI_REQUEST_NULL;
    CHECK_ERROR(MPI_Isend(GOOD_HALF, WORLD, NULL), MPI_ERR_ARG, "request is NULL");
    CHECK_ERROR(MPI_Irecv(GOOD_HALF, WORLD, NULL), MPI_ERR_ARG, "request is NULL");
    CHECK_ERROR(MPI_Send_init(GOOD_HALF, WORLD, NULL), MPI_ERR_ARG, "request is NULL");
    CHECK_ERROR(MPI_Isendrecv_replace(GOOD_HALF, peer, 0, WORLD, NULL), MPI_ERR_ARG, "request is NULL");
    CHECK_ERROR(MPI_Iprobe(peer, 0, WORLD, NULL, &status), MPI_ERR_ARG, "flag is NULL");
    CHECK_ERROR(MPI_Mprobe(peer, 0, WORLD, NULL, &status), MPI_ERR_ARG, "message is NULL");
    CHECK_ERROR(MPI_Wait(NULL, &status), MPI_ERR_ARG, "request is NULL");
    CHECK_ERROR(MPI_Test(&request, NULL, &status), MPI_ERR_ARG, "flag is NULL");
    CHECK_ERROR(MPI_Request_get_status(request, NULL, &status), MPI_ERR_ARG, "flag is NULL");
    CHECK_ERROR(MPI_Waitall(1, NULL, &status), MPI_ERR_ARG, "array_of_requests is NULL");
    CHECK_ERROR(MPI_Testall(1, &request, NULL, &status), MPI_ERR_ARG, "flag is NULL");
    CHECK_ERROR(MPI_Waitany(1, &request, NULL, &status), MPI_ERR_ARG, "index is NULL");
    CHECK_ERROR(MPI_Waitsome(1, &request, NULL, indices, &status), MPI_ERR_ARG, "outcount is NULL");
    CHECK_ERROR(MPI_Testsome(1, &request, &flag, NULL, &status), MPI_ERR_ARG, "array_of_indices is NULL");
    CHECK_ERROR(MPI_Test_cancelled(NULL, &flag), MPI_ERR_ARG, "status is ");
    CHECK_ERROR(MPI_Test_cancelled(&status, NULL), MPI_ERR_ARG, "flag is NULL");
    CHECK_ERROR(MPI_Buffer_attach(NULL, 1000), MPI_ERR_BUFFER, "buffer is NULL");
    CHECK_ERROR(MPI_Grequest_start(NULL, NULL, NULL, NULL, NULL), MPI_ERR_ARG, "is NULL");
}

static void bad_requests(void)
{
    request = MPI_REQUEST_NULL;
    CHECK_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST, "request is ");
    CHECK_ERROR(MPI_Cancel(&request), MPI_ERR_REQUEST, "request is ");
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST, "request is ");
    CHECK_ERROR(MPI_Waitall(-2, &request, &status), MPI_ERR_COUNT, "count is -2");
    CHECK_ERROR(MPI_Startall(-2, &request), MPI_ERR_COUNT, "count is -2");
    CHECK_ERROR(MPI_Testsome(-2, &request, &flag, indices, &status), MPI_ERR_COUNT, "incount is -2");

    MPI_Recv_init(GOOD_HALF, WORLD, &request);
    MPI_Start(&request);
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST, "active");
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Request_free(&request);

    MPI_Irecv(GOOD_HALF, WORLD, &request);
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST, "persistent");
    CHECK_ERROR(MPI_Grequest_complete(request), MPI_ERR_REQUEST, "request");
    MPI_Request stale[] = {MPI_REQUEST_NULL, request};
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK_ERROR(MPI_Wait(&stale[1], &status), MPI_ERR_REQUEST, "request");
    CHECK_ERROR(MPI_Waitall(2, stale, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, "array_of_requests[1]");
    CHECK_ERROR(MPI_Testany(2, stale, &index_of, &flag, &status), MPI_ERR_REQUEST, "array_of_requests[1]");
    request = (MPI_Request)WORLD;
    CHECK_ERROR(MPI_Test(&request, &flag, &status), MPI_ERR_REQUEST, "request");
}

static void bad_matched_receives(void)
{
    message = MPI_MESSAGE_NULL;
    CHECK_ERROR(MPI_Mrecv(data, 1, MPI_INT, &message, &status), MPI_ERR_ARG, "message is ");
    CHECK_ERROR(MPI_Imrecv(data, 1, MPI_INT, NULL, &request), MPI_ERR_ARG, "message is NULL");

    /* A refused call leaves the message to be received. */
    MPI_Request send = start_send(MEDIUM, peer, 1, WORLD);
    MPI_Mprobe(peer, 1, WORLD, &message, &status);
    MPI_Message stale = message;
    CHECK_ERROR(MPI_Mrecv(data, -3, MPI_INT, &message, &status), MPI_ERR_COUNT, "count is -3");
    struct buffer in = incoming(300);
    CHECK_ERROR(MPI_Mrecv(BUFFER(in), &message, &status), MPI_ERR_TRUNCATE, "20001");
    CHECK_RECEIVED(in, 300, 1);
    CHECK_ERROR(MPI_Mrecv(data, 1, MPI_INT, &stale, &status), MPI_ERR_ARG, "message");
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void truncated_exchanges(void)
{
    struct buffer in = incoming(300);
    CHECK_ERROR(MPI_Sendrecv(pattern(1), LARGE, MPI_BYTE, peer, 1, BUFFER(in), peer, 1, WORLD, &status),
                MPI_ERR_TRUNCATE, "1000003");
    MPI_Isendrecv(pattern(2), 301, MPI_BYTE, peer, 2, BUFFER(in), peer, 2, WORLD, &request);
    CHECK_ERROR(MPI_Wait(&request, &status), MPI_ERR_TRUNCATE, "301");
    CHECK_RECEIVED(in, 300, 2);
}

int main(void)
{
    suite_begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(1, MPI_INT, &uncommitted);
    bad_envelopes_and_buffers();
    missing_outputs();
    bad_requests();

    /* No refused call has sent anything or left a receive posted. */
    meet();
    CHECK(!has_arrived(peer, MPI_ANY_TAG, WORLD));
    meet();
    MPI_Request send = start_send(TINY, peer, 0, WORLD);
    CHECK_RECV(TINY, peer, 0, WORLD);
    MPI_Wait(&send, MPI_STATUS_IGNORE);

    bad_matched_receives();
    truncated_exchanges();
    MPI_Type_free(&uncommitted);
    return suite_end();
}
