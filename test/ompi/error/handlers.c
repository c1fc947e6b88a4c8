/* Error handlers, classes, codes and their texts. */
// run: -n 2
// run: -n 1 -- multiple
#include "test/support/check_mpi.h"

static int calls, last_code;
static MPI_Comm last_comm;
static char last_text[MPI_MAX_ERROR_STRING];

static const char *text_of(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_EQUAL(MPI_Error_string(code, text, &length), MPI_SUCCESS);
    CHECK_EQUAL(length, strlen(text));
    return text;
}

static int class_of(int code)
{
    int class;
    CHECK_EQUAL(MPI_Error_class(code, &class), MPI_SUCCESS);
    return class;
}

static int last_used_code(void)
{
    int *value, flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &flag);
    CHECK(flag);
    return *value;
}

/* It calls MPI, which would hang if the lock were held. */
static void record(MPI_Comm *comm, int *code, ...)
{
    int size;
    CHECK_EQUAL(MPI_Comm_size(*comm, &size), MPI_SUCCESS);
    snprintf(last_text, sizeof last_text, "%s", text_of(*code));
    calls++;
    last_comm = *comm;
    last_code = *code;
}

static void predefined_classes(void)
{
    for (int code = MPI_SUCCESS; code <= MPI_T_ERR_PVAR_NO_ATOMIC; code++) {
        if (code == MPI_ERR_ABI + 1)
            code = MPI_T_ERR_CANNOT_INIT;
        CHECK_EQUAL(class_of(code), code);
        CHECK(strncmp(text_of(code), "MPI_", 4) == 0);
    }
    CHECK_EQUAL(class_of(MPI_ERR_LASTCODE), MPI_ERR_LASTCODE);
    CHECK(strcmp(text_of(MPI_ERR_TRUNCATE), "MPI_ERR_TRUNCATE: message truncated") == 0);
}

static void defaults(void)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    CHECK_EQUAL(MPI_Errhandler_free(&handler), MPI_SUCCESS);
    CHECK(handler == MPI_ERRHANDLER_NULL);
}

/* MPI_COMM_WORLD's handler serves calls without a communicator until MPI_COMM_SELF's is set. */
static void world_stands_in_for_self(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(record, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    CHECK_EQUAL(MPI_Type_commit(NULL), MPI_ERR_ARG);
    CHECK(calls == 1 && last_comm == MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_EQUAL(MPI_Type_commit(NULL), MPI_ERR_ARG);
    CHECK_EQUAL(calls, 1);
    MPI_Errhandler_free(&handler);
    calls = 0;
}

static void descriptions(void)
{
    int rank, class;
    char expected[100];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(expected, sizeof expected,
             "MPI_ERR_ARG: invalid argument; MPI_Error_class on rank %d: errorcode is -7,", rank);
    CHECK_ERROR(MPI_Error_class(-7, &class), MPI_ERR_ARG, expected);
    CHECK(strcmp(text_of(MPI_ERR_TAG), "MPI_ERR_TAG: invalid tag") == 0);
    CHECK_ERROR(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER,
                "errhandler");
    CHECK(strcmp(text_of(MPI_ERR_ARG), "MPI_ERR_ARG: invalid argument") == 0);
    CHECK_ERROR(MPI_Error_string(MPI_ERR_ABI + 1, last_text, &class), MPI_ERR_ARG, "not an error code");
    CHECK_ERROR(MPI_Error_string(MPI_ERR_ARG, NULL, &class), MPI_ERR_ARG, "string is NULL");
    MPI_Errhandler handler;
    CHECK_ERROR(MPI_Comm_create_errhandler(NULL, &handler), MPI_ERR_ARG, "comm_errhandler_fn is NULL");
    CHECK_ERROR(MPI_Comm_call_errhandler(MPI_COMM_NULL, MPI_ERR_IO), MPI_ERR_COMM, "comm");
}

static void user_handler(void)
{
    MPI_Errhandler handler, again;
    MPI_Comm parent, child;
    MPI_Comm_create_errhandler(record, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_dup(parent, &child);
    MPI_Errhandler stale = handler;
    MPI_Errhandler_free(&handler);
    CHECK_ERROR(MPI_Errhandler_free(&stale), MPI_ERR_ERRHANDLER, "errhandler");
    MPI_Comm_free(&parent);

    /* The child inherited the handler, and keeps it alive. */
    CHECK_EQUAL(MPI_Comm_rank(child, NULL), MPI_ERR_ARG);
    CHECK(calls == 1 && last_comm == child && last_code == MPI_ERR_ARG && strstr(last_text, "rank is NULL"));
    CHECK_EQUAL(MPI_Comm_call_errhandler(child, MPI_ERR_ARG), MPI_SUCCESS);
    CHECK(calls == 2 && last_code == MPI_ERR_ARG && !strstr(last_text, "rank is NULL"));
    MPI_Comm_get_errhandler(child, &again);
    MPI_Comm_free(&child);

    /* Calls without a valid communicator go to MPI_COMM_SELF, also those that are legal at any time. */
    CHECK_EQUAL(MPI_Comm_set_errhandler(MPI_COMM_SELF, again), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Errhandler_free(&again), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK(calls == 3 && last_comm == MPI_COMM_SELF);
    CHECK_EQUAL(MPI_Info_create(NULL), MPI_ERR_ARG);
    CHECK(calls == 4 && last_comm == MPI_COMM_SELF && strstr(last_text, "MPI_Info_create"));
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_EQUAL(MPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_IO), MPI_SUCCESS);
    CHECK_EQUAL(calls, 4);
}

/* Legal at any time. */
static void add_and_remove(void)
{
    int class, code, io_code;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_code(MPI_ERR_IO, &io_code);
    CHECK(class > MPI_ERR_LASTCODE && code > MPI_ERR_LASTCODE && code != class && io_code != code);
    CHECK(class_of(class) == class && class_of(code) == class && class_of(io_code) == MPI_ERR_IO);
    CHECK(strcmp(text_of(code), "") == 0);
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "100%s sure");
    CHECK(strcmp(text_of(code), "100%s sure") == 0);
    MPI_Remove_error_string(code);
    CHECK(strcmp(text_of(code), "") == 0);
    MPI_Remove_error_code(code);
    MPI_Remove_error_class(class);
    CHECK_EQUAL(class_of(io_code), MPI_ERR_IO);
    MPI_Remove_error_code(io_code);
}

static void misuse_of_added_codes(void)
{
    int first, second, code, unused;
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
    MPI_Add_error_class(&first);
    MPI_Add_error_code(first, &code);
    MPI_Add_error_class(&second);
    CHECK_EQUAL(last_used_code(), second);
    MPI_Remove_error_class(second);
    CHECK_EQUAL(last_used_code(), first);
    CHECK_ERROR(MPI_Error_class(second, &unused), MPI_ERR_ARG, "not an error code");

    char text[MPI_MAX_ERROR_STRING + 1] = {0};
    memset(text, 'x', MPI_MAX_ERROR_STRING);
    CHECK_ERROR(MPI_Add_error_string(code, text), MPI_ERR_ARG, "longer than 511");
    CHECK_ERROR(MPI_Remove_error_string(code), MPI_ERR_ARG, "has no string");
    MPI_Add_error_string(code, text + 1);
    CHECK(strcmp(text_of(code), text + 1) == 0);
    CHECK_ERROR(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG, "has not added");
    CHECK_ERROR(MPI_Add_error_code(code, &unused), MPI_ERR_ARG, "not an error class");
    CHECK_ERROR(MPI_Add_error_code(MPI_SUCCESS, &unused), MPI_ERR_ARG, "not an error class");
    CHECK_ERROR(MPI_Remove_error_class(first), MPI_ERR_ARG, "codes must be removed first");
    CHECK_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG, "string must be removed first");
    CHECK_ERROR(MPI_Remove_error_class(code), MPI_ERR_ARG, "added as a code");
    CHECK_ERROR(MPI_Remove_error_code(first), MPI_ERR_ARG, "added as a class");
}

/* `state` is a communicator whose errors return. */
static int query_with_a_failing_call(void *state, MPI_Status *status)
{
    (void)status;
    CHECK_EQUAL(MPI_Comm_size(state, NULL), MPI_ERR_ARG);
    return MPI_SUCCESS;
}

/* A callback's failure comes between that of a receive and the end of the call that reports it. */
static void nested_failure_keeps_to_its_own_handler(void)
{
    MPI_Comm outer, inner;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_SELF, &outer);
    MPI_Comm_dup(MPI_COMM_SELF, &inner);
    MPI_Comm_create_errhandler(record, &handler);
    MPI_Comm_set_errhandler(outer, handler);
    MPI_Comm_set_errhandler(inner, MPI_ERRORS_RETURN);
    MPI_Request requests[2];
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, outer, &requests[0]);
    MPI_Send(&(int){1}, 1, MPI_INT, 0, 0, outer);
    MPI_Grequest_start(query_with_a_failing_call, NULL, NULL, inner, &requests[1]);
    MPI_Grequest_complete(requests[1]);
    calls = 0;
    CHECK_EQUAL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    CHECK_EQUAL(last_code, MPI_ERR_IN_STATUS);
    CHECK(calls == 1 && last_comm == outer);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&outer);
    MPI_Comm_free(&inner);
}

int main(int argc, char **argv)
{
    predefined_classes();
    add_and_remove();
    int provided;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    defaults();
    world_stands_in_for_self();
    descriptions();
    user_handler();
    nested_failure_keeps_to_its_own_handler();
    add_and_remove();
    misuse_of_added_codes();
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(record, &handler);
    MPI_Finalize();
    add_and_remove();
    return MPI_Errhandler_free(&handler);
}
