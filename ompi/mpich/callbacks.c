/* The user's functions, which expect MPICH's handles, statuses and error codes. Where a call has an
 * extra_state, the core gets a function of ours and a record of the user's. */
#include "ompi/mpich/mpich.h"

#include <pthread.h>

void mpich_call_reduction(void (*function)(void), void *in, void *inout, void *length, MPI_Datatype type)
{
    ((void (*)(void *, void *, void *, int *))function)(in, inout, length, &(int){mpich_handle_out(type)});
}

int mpich_call_errhandler(void (*function)(void), enum ompi_kind kind, void *handle, int code)
{
    void *theirs =
        kind == OMPI_FILE ? (void *)&(MPI_File){mpich_File_out(handle)} : &(int){mpich_handle_out(handle)};
    int given = mpich_code_out(code), left = given;
    ((void (*)(void *, int *, ...))function)(theirs, &left);
    return left == given ? code : mpich_code_in(left);
}

/* Copies a record to the heap. */
#define KEEP(...) memcpy(mpich_resize(NULL, 1, sizeof(__VA_ARGS__)), &(__VA_ARGS__), sizeof(__VA_ARGS__))

/* ---- Attributes ---- */

typedef int copy_function(int owner, int keyval, void *state, void *value, void *copy, int *wanted);
typedef int delete_function(int owner, int keyval, void *value, void *state);

struct keyval {
    copy_function *copy;
    delete_function *delete;
    void *state;
};

/* MPICH's MPI_COMM_DUP_FN and its kin. */
OPAL_EXPORT copy_function MPIR_Dup_fn;
int MPIR_Dup_fn(int owner, int keyval, void *state, void *value, void *copy, int *wanted)
{
    (void)owner, (void)keyval, (void)state;
    memcpy(copy, &value, sizeof value);
    *wanted = true;
    return MPI_SUCCESS;
}

static int copy_attribute(void *owner, int keyval, void *record, void *value, void *copy, int *wanted)
{
    const struct keyval *user = record;
    return mpich_code_in(user->copy(mpich_handle_out(owner), keyval, user->state, value, copy, wanted));
}

static int delete_attribute(void *owner, int keyval, void *value, void *record)
{
    const struct keyval *user = record;
    return mpich_code_in(user->delete (mpich_handle_out(owner), keyval, value, user->state));
}

/* A keyval outlives its freeing while it has attributes. It is certainly gone once the core gives out its
 * number again, so that is when its record is freed. */
static void remember_keyval(size_t number, struct keyval *record)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct keyval **records;
    static size_t count;
    pthread_mutex_lock(&lock);
    if (!records || number >= count) {
        records = mpich_resize(records, 2 * number + 1, sizeof *records);
        while (count <= 2 * number)
            records[count++] = NULL;
    }
    free(records[number]);
    records[number] = record;
    pthread_mutex_unlock(&lock);
}

#define CREATE_KEYVAL(name, Kind) \
    MPICH_API(name, copy_function *copy_fn, delete_function *delete_fn, int *keyval, void *extra_state) \
    { \
        struct keyval *record = KEEP((struct keyval){copy_fn, delete_fn, extra_state}); \
        int error = mpich_core.name( \
            copy_fn ? (MPI_##Kind##_copy_attr_function *)copy_attribute : NULL, \
            delete_fn ? (MPI_##Kind##_delete_attr_function *)delete_attribute : NULL, keyval, record); \
        error ? free(record) : remember_keyval((size_t)*keyval, record); \
        return mpich_code_out(error); \
    }

CREATE_KEYVAL(Comm_create_keyval, Comm)
CREATE_KEYVAL(Keyval_create, Comm)
CREATE_KEYVAL(Type_create_keyval, Type)
CREATE_KEYVAL(Win_create_keyval, Win)

/* ---- Generalised requests ---- */

typedef int query_function(void *state, struct mpich_status *status);

struct request {
    query_function *query;
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int query_request(void *record, MPI_Status *status)
{
    const struct request *user = record;
    struct mpich_status theirs;
    mpich_status_out(status, &theirs);
    int code = user->query ? user->query(user->state, &theirs) : MPI_SUCCESS;
    *status = mpich_status_in(&theirs);
    return mpich_code_in(code);
}

static int release_request(void *record)
{
    const struct request user = *(struct request *)record;
    free(record);
    return user.release ? mpich_code_in(user.release(user.state)) : MPI_SUCCESS;
}

static int cancel_request(void *record, int complete)
{
    const struct request *user = record;
    return user->cancel ? mpich_code_in(user->cancel(user->state, complete)) : MPI_SUCCESS;
}

MPICH_API(Grequest_start, query_function *query_fn, MPI_Grequest_free_function *free_fn,
          MPI_Grequest_cancel_function *cancel_fn, void *extra_state, int *request)
{
    struct request *record = KEEP((struct request){query_fn, free_fn, cancel_fn, extra_state});
    MPI_Request ours = NULL;
    int error = mpich_core.Grequest_start(query_request, release_request, cancel_request, record,
                                          request ? &ours : NULL);
    if (ours)
        *request = mpich_handle_out(ours);
    else
        free(record);
    return mpich_code_out(error);
}

/* ---- Data representations, which stay registered for good ---- */

typedef int conversion(void *user, int type, int count, void *file, MPI_Offset position, void *state);
typedef int conversion_c(void *user, int type, MPI_Count count, void *file, MPI_Offset position, void *state);
typedef int extent_function(int type, MPI_Aint *extent, void *state);

struct datarep {
    conversion *read, *write;
    conversion_c *read_c, *write_c;
    extent_function *extent;
    void *state;
};

static int file_extent(MPI_Datatype type, MPI_Aint *extent, void *record)
{
    const struct datarep *user = record;
    return mpich_code_in(user->extent(mpich_handle_out(type), extent, user->state));
}

#define CONVERSION(member, count_type) \
    static int convert_##member(void *buffer, MPI_Datatype type, count_type count, void *file, \
                                MPI_Offset position, void *record) \
    { \
        const struct datarep *user = record; \
        return mpich_code_in( \
            user->member(buffer, mpich_handle_out(type), count, file, position, user->state)); \
    }

#define REGISTER_DATAREP(c, count_type) \
    CONVERSION(read##c, count_type) \
    CONVERSION(write##c, count_type) \
    MPICH_API(Register_datarep##c, const char *datarep, conversion##c *read_fn, conversion##c *write_fn, \
              extent_function *extent_fn, void *extra_state) \
    { \
        struct datarep *record = KEEP((struct datarep){ \
            .read##c = read_fn, .write##c = write_fn, .extent = extent_fn, .state = extra_state}); \
        int error = mpich_core.Register_datarep##c(datarep, read_fn ? convert_read##c : NULL, \
                                                   write_fn ? convert_write##c : NULL, \
                                                   extent_fn ? file_extent : NULL, record); \
        if (error) \
            free(record); \
        return mpich_code_out(error); \
    }

REGISTER_DATAREP(, int)
REGISTER_DATAREP(_c, MPI_Count)
