/* Keyvals, attributes and their callbacks. Each value is a string, which the callbacks append to a log. */
// run: -n 2
// run: -n 1 -- multiple
#include "test/support/check_mpi.h"

#include <limits.h>

static char log_text[100];
static int callback_result = MPI_SUCCESS;

#define CHECK_LOG(expected) \
    (strcmp(log_text, expected) == 0 ? (void)(log_text[0] = '\0') : FAIL("the log is \"%s\"", log_text))

static void log_event(char event, const char *value)
{
    size_t used = strlen(log_text);
    snprintf(log_text + used, sizeof log_text - used, "%c%s", event, value);
}

/* NULL if there is no such attribute. */
static void *value_of(MPI_Comm comm, int keyval)
{
    void *value = NULL;
    int flag;
    CHECK_EQUAL(MPI_Comm_get_attr(comm, keyval, &value, &flag), MPI_SUCCESS);
    CHECK_EQUAL(flag, value != NULL);
    return value;
}

static int holds(MPI_Comm comm, int keyval, const char *expected)
{
    const char *value = value_of(comm, keyval);
    return value && strcmp(value, expected) == 0;
}

/* The copy is the keyval's extra state, if it has one. */
static int on_copy(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *flag)
{
    CHECK(value_of(comm, keyval) == value);
    log_event('+', value);
    *(void **)copy = state;
    *flag = state != NULL;
    return strcmp(value, "bad") == 0 ? callback_result : MPI_SUCCESS;
}

static int on_delete(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)state;
    CHECK(value_of(comm, keyval) == value);
    log_event('-', value);
    return strcmp(value, "bad") == 0 ? callback_result : MPI_SUCCESS;
}

static int new_keyval(MPI_Comm_copy_attr_function *copy_fn, void *state)
{
    int keyval;
    CHECK_EQUAL(MPI_Comm_create_keyval(copy_fn, on_delete, &keyval, state), MPI_SUCCESS);
    return keyval;
}

static MPI_Comm duplicate(MPI_Comm comm)
{
    MPI_Comm copy;
    CHECK_EQUAL(MPI_Comm_dup(comm, &copy), MPI_SUCCESS);
    return copy;
}

static void life_cycle(void)
{
    int keys[] = {new_keyval(on_copy, "A"), new_keyval(on_copy, NULL), new_keyval(MPI_COMM_DUP_FN, NULL),
                  new_keyval(MPI_COMM_NULL_COPY_FN, NULL)};
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    CHECK(!value_of(comm, keys[0]));
    MPI_Comm_set_attr(comm, keys[1], "old");
    char *values[] = {"a", "b", "c", "d"};
    for (int i = 0; i < 4; i++)
        MPI_Comm_set_attr(comm, keys[i], values[i]);
    CHECK_LOG("-old");
    MPI_Comm copy = duplicate(comm);
    CHECK_LOG("+a+b");
    CHECK(holds(copy, keys[0], "A") && !value_of(copy, keys[1]) && holds(copy, keys[2], "c") &&
          !value_of(copy, keys[3]));
    MPI_Comm_delete_attr(comm, keys[2]);
    CHECK_EQUAL(MPI_Comm_delete_attr(comm, keys[2]), MPI_SUCCESS);
    CHECK_LOG("-c");

    /* A freed keyval lasts as long as its attributes, and freeing it again meanwhile changes nothing. */
    int freed = keys[0];
    for (int i = 0; i < 4; i++)
        MPI_Comm_free_keyval(&keys[i]);
    CHECK_EQUAL(keys[0], MPI_KEYVAL_INVALID);
    CHECK_EQUAL(MPI_Comm_free_keyval(&(int){freed}), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    CHECK_LOG("-d-b-a");
    CHECK_EQUAL(MPI_Comm_delete_attr(copy, freed), MPI_SUCCESS);
    CHECK_ERROR(MPI_Comm_delete_attr(copy, freed), MPI_ERR_KEYVAL, "has been freed");
    CHECK_ERROR(MPI_Comm_free_keyval(&freed), MPI_ERR_KEYVAL, "has been freed");
    MPI_Comm_free(&copy);
    CHECK_LOG("-A-c");
}

static void failing_callbacks(void)
{
    int good = new_keyval(on_copy, "G"), bad = new_keyval(on_copy, "B");
    MPI_Comm comm = duplicate(MPI_COMM_WORLD), copy;
    MPI_Comm_set_attr(comm, good, "g");
    MPI_Comm_set_attr(comm, bad, "bad");
    callback_result = MPI_ERR_IO;
    CHECK_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_IO, "the copy callback of keyval");
    CHECK(copy == MPI_COMM_NULL);
    CHECK_LOG("+g+bad-G");
    CHECK_ERROR(MPI_Comm_set_attr(comm, bad, "new"), MPI_ERR_IO, "the delete callback");
    callback_result = -5;
    CHECK_ERROR(MPI_Comm_delete_attr(comm, bad), MPI_ERR_OTHER, "returned -5");
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_OTHER, "returned -5");
    CHECK(holds(comm, bad, "bad") && holds(comm, good, "g"));
    callback_result = MPI_SUCCESS;
    MPI_Comm_free(&comm);
    CHECK_LOG("-bad-bad-bad-bad-g");
    MPI_Comm_free_keyval(&good);
    MPI_Comm_free_keyval(&bad);
}

/* The session's buffer tells whether what is made from MPI_COMM_SELF's group has come to belong to it. */
static void failed_idup_leaves_self_out_of_its_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "session", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    int bad = new_keyval(on_copy, NULL);
    MPI_Comm_set_attr(comm, bad, "bad");
    callback_result = MPI_ERR_IO;
    CHECK_ERROR(MPI_Comm_idup(comm, &copy, &request), MPI_ERR_IO, "the copy callback");
    callback_result = MPI_SUCCESS;
    MPI_Comm_free(&comm);
    MPI_Comm_free_keyval(&bad);
    CHECK_LOG("+bad-bad");

    MPI_Comm_group(MPI_COMM_SELF, &group);
    MPI_Comm_create_from_group(group, "world", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    CHECK_ERROR(MPI_Bsend(NULL, 0, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER, "no buffer");
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

/* `state` is the keyval of another attribute. */
static int delete_both(MPI_Comm comm, int keyval, void *value, void *state)
{
    log_event('!', value);
    CHECK_EQUAL(MPI_Comm_delete_attr(comm, keyval), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Comm_free_keyval(&keyval), MPI_SUCCESS);
    return MPI_Comm_delete_attr(comm, *(int *)state);
}

static int copy_by_deleting(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *flag)
{
    (void)keyval, (void)value, (void)copy;
    *flag = 0;
    return MPI_Comm_delete_attr(comm, *(int *)state);
}

static void meddling_callbacks(void)
{
    int victim = new_keyval(on_copy, "V"), meddler;
    MPI_Comm_create_keyval(copy_by_deleting, delete_both, &meddler, &victim);
    MPI_Comm comm = duplicate(MPI_COMM_SELF);
    MPI_Comm_set_attr(comm, meddler, "m");
    MPI_Comm_set_attr(comm, victim, "v");
    MPI_Comm copy = duplicate(comm);
    MPI_Comm_free(&copy);
    CHECK_LOG("-v");
    MPI_Comm_set_attr(comm, victim, "w");
    MPI_Comm_delete_attr(comm, meddler);
    MPI_Comm_free(&comm);
    CHECK_LOG("!m-w");
    MPI_Comm_free_keyval(&victim);
}

static int on_type_copy(MPI_Datatype type, int keyval, void *state, void *value, void *copy, int *flag)
{
    CHECK(type == MPI_INT && keyval == *(int *)state);
    log_event('+', value);
    *(const char **)copy = "T";
    *flag = 1;
    return MPI_SUCCESS;
}

static int on_type_delete(MPI_Datatype type, int keyval, void *value, void *state)
{
    CHECK(keyval == *(int *)state);
    log_event(type == MPI_INT ? '-' : '~', value);
    return MPI_SUCCESS;
}

static void datatypes(void)
{
    int keyval, flag;
    char *value;
    MPI_Datatype copy;
    MPI_Type_create_keyval(on_type_copy, on_type_delete, &keyval, &keyval);
    MPI_Type_set_attr(MPI_INT, keyval, "t");
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, keyval, &value, &flag);
    CHECK(flag && strcmp(value, "T") == 0);
    MPI_Type_free(&copy);
    MPI_Type_delete_attr(MPI_INT, keyval);
    CHECK_LOG("+t~T-t");
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, "x"), MPI_ERR_KEYVAL, "another kind of object");
    CHECK_ERROR(MPI_Type_get_attr(MPI_INT, MPI_TAG_UB, &value, &flag), MPI_ERR_KEYVAL, "type_keyval is 501");
    CHECK_ERROR(MPI_Type_set_attr(MPI_DATATYPE_NULL, keyval, "x"), MPI_ERR_TYPE, "datatype");
    MPI_Type_free_keyval(&keyval);
    CHECK_EQUAL(keyval, MPI_KEYVAL_INVALID);
}

static void deprecated_calls(void)
{
    int keyval, flag;
    void *value = &flag;
    MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &keyval, NULL);
    MPI_Attr_put(MPI_COMM_WORLD, keyval, NULL);
    MPI_Attr_get(MPI_COMM_WORLD, keyval, &value, &flag);
    CHECK(flag && value == NULL);
    MPI_Attr_delete(MPI_COMM_WORLD, keyval);
    CHECK(!value_of(MPI_COMM_WORLD, keyval));
    MPI_Keyval_free(&keyval);
    CHECK_ERROR(MPI_Attr_get(MPI_COMM_WORLD, keyval, &value, &flag), MPI_ERR_KEYVAL, "MPI_KEYVAL_INVALID");
    CHECK_ERROR(MPI_Attr_get(MPI_COMM_WORLD, INT_MAX, &value, &flag), MPI_ERR_KEYVAL, "is not a keyval");
    CHECK_ERROR(MPI_Attr_get(MPI_COMM_WORLD, MPI_IO, NULL, &flag), MPI_ERR_ARG, "attribute_val is NULL");
}

static int number_of(MPI_Comm comm, int keyval)
{
    const int *value = value_of(comm, keyval);
    CHECK(value);
    return *value;
}

static void predefined(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_EQUAL(number_of(comm, MPI_TAG_UB), INT_MAX);
    CHECK_EQUAL(number_of(comm, MPI_HOST), MPI_PROC_NULL);
    CHECK_EQUAL(number_of(comm, MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQUAL(number_of(comm, MPI_WTIME_IS_GLOBAL), test_node_size() == size);
    CHECK_EQUAL(number_of(comm, MPI_APPNUM), 0);
    CHECK_EQUAL(number_of(comm, MPI_LASTUSEDCODE), MPI_ERR_LASTCODE);
    CHECK(number_of(comm, MPI_UNIVERSE_SIZE) >= size);
    CHECK_ERROR(MPI_Comm_set_attr(comm, MPI_TAG_UB, &size), MPI_ERR_KEYVAL, "predefined");
    CHECK_ERROR(MPI_Comm_delete_attr(comm, MPI_IO), MPI_ERR_KEYVAL, "predefined");
    CHECK_ERROR(MPI_Comm_free_keyval(&(int){MPI_HOST}), MPI_ERR_KEYVAL, "predefined");
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    life_cycle();
    failing_callbacks();
    failed_idup_leaves_self_out_of_its_session();
    meddling_callbacks();
    datatypes();
    deprecated_calls();
    predefined(MPI_COMM_WORLD);
    predefined(MPI_COMM_SELF);

    MPI_Comm_set_attr(MPI_COMM_SELF, new_keyval(on_copy, NULL), "first");
    MPI_Comm_set_attr(MPI_COMM_WORLD, new_keyval(on_copy, NULL), "world");
    MPI_Comm_set_attr(MPI_COMM_SELF, new_keyval(on_copy, NULL), "second");
    MPI_Finalize();
    CHECK_LOG("-second-first-world");
    return 0;
}
