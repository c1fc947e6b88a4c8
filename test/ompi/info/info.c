/* Info objects and MPI_INFO_ENV, before, during and after the life of MPI, and from several threads. */
// run: -n 2 -- one two
#include "test/support/check_mpi.h"

#include <pthread.h>
#include <unistd.h>

static int has(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value, flag;
    CHECK_EQUAL(MPI_Info_get_string(info, key, &length, value, &flag), MPI_SUCCESS);
    return flag && strcmp(value, expected) == 0 && length == (int)strlen(expected) + 1;
}

/* `expected` has one letter for each key, in order. */
static void check_keys(MPI_Info info, const char *expected)
{
    int count;
    MPI_Info_get_nkeys(info, &count);
    CHECK_EQUAL(count, strlen(expected));
    for (int n = 0; n < count; n++) {
        char key[MPI_MAX_INFO_KEY];
        MPI_Info_get_nthkey(info, n, key);
        CHECK(key[0] == expected[n] && key[1] == '\0');
    }
}

static void editing(void)
{
    MPI_Info info, copy;
    MPI_Info_create(&info);
    check_keys(info, "");
    MPI_Info_set(info, "b", "first");
    MPI_Info_set(info, "a", "");
    MPI_Info_set(info, "B", " %s ");
    MPI_Info_set(info, "b", "second");
    check_keys(info, "baB");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "b");
    check_keys(info, "aB");
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
    check_keys(copy, "baB");
    CHECK(has(copy, "b", "second") && has(copy, "a", "") && has(copy, "B", " %s "));
    MPI_Info_free(&copy);
}

static void short_buffers(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");
    char text[] = "........";
    int length = 0, flag;
    MPI_Info_get_string(info, "key", &length, NULL, &flag);
    CHECK(flag && length == 6);
    length = 3;
    MPI_Info_get_string(info, "key", &length, text, &flag);
    CHECK(length == 6 && memcmp(text, "va\0.", 4) == 0);
    MPI_Info_get(info, "key", 3, text, &flag);
    CHECK(flag && memcmp(text, "val\0.", 5) == 0);
    MPI_Info_get_valuelen(info, "key", &length, &flag);
    CHECK(flag && length == 5);

    MPI_Info_get_valuelen(info, "absent", &length, &flag);
    CHECK(!flag && length == 5);
    MPI_Info_get_string(info, "absent", &length, text, &flag);
    CHECK(!flag && length == 5 && strcmp(text, "val") == 0);
    MPI_Info_free(&info);
}

static void environment(const char *command)
{
    char folder[MPI_MAX_INFO_VAL], host[256];
    CHECK(getcwd(folder, sizeof folder) && gethostname(host, sizeof host) == 0);
    MPI_Info made;
    MPI_Info_create_env(0, NULL, &made);
    for (int i = 0; i < 2; i++) {
        MPI_Info info = i ? made : MPI_INFO_ENV;
        CHECK(has(info, "command", command) && has(info, "argv", "one two"));
        CHECK(has(info, "wdir", folder) && has(info, "host", host) && has(info, "maxprocs", "2"));
    }
    MPI_Info_free(&made);

    char word[3 * MPI_MAX_INFO_VAL] = {0};
    memset(word, 'w', sizeof word - 1);
    MPI_Info_create_env(3, (char *[]){"other", word, "more", NULL}, &made);
    word[MPI_MAX_INFO_VAL - 1] = '\0';
    CHECK(has(made, "command", "other") && has(made, "argv", word));
    MPI_Info_free(&made);
}

static void bad_arguments(void)
{
    MPI_Info info, environment = MPI_INFO_ENV;
    MPI_Info_create(&info);
    char text[MPI_MAX_INFO_VAL + 2] = {0};
    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    const char *longest_key = strchr(text, '\0') - (MPI_MAX_INFO_KEY - 1);
    CHECK_ERROR(MPI_Info_set(info, longest_key - 1, "v"), MPI_ERR_INFO_KEY, "longer than 255");
    CHECK_ERROR(MPI_Info_set(info, "k", text), MPI_ERR_INFO_VALUE, "longer than 1024");
    CHECK_EQUAL(MPI_Info_set(info, longest_key, text + 1), MPI_SUCCESS);
    CHECK(has(info, longest_key, text + 1));

    int number = -1, flag;
    CHECK_ERROR(MPI_Info_set(info, "", "v"), MPI_ERR_INFO_KEY, "key is empty");
    CHECK_ERROR(MPI_Info_set(info, NULL, "v"), MPI_ERR_INFO_KEY, "key is NULL");
    CHECK_ERROR(MPI_Info_set(info, "k", NULL), MPI_ERR_INFO_VALUE, "value is NULL");
    CHECK_ERROR(MPI_Info_delete(info, "k"), MPI_ERR_INFO_NOKEY, "key is \"k\"");
    CHECK_ERROR(MPI_Info_get_nthkey(info, 1, text), MPI_ERR_ARG, "n is 1, but info has 1 keys");
    CHECK_ERROR(MPI_Info_get(info, "k", -1, text, &flag), MPI_ERR_ARG, "valuelen is -1");
    CHECK_ERROR(MPI_Info_get(info, "k", 1, NULL, &flag), MPI_ERR_ARG, "value is NULL");
    CHECK_ERROR(MPI_Info_get_string(info, "k", &number, text, &flag), MPI_ERR_ARG, "buflen is -1");
    CHECK_ERROR(MPI_Info_create_env(-1, NULL, &info), MPI_ERR_ARG, "argc is -1");
    CHECK_ERROR(MPI_Info_get_nkeys(MPI_INFO_NULL, &number), MPI_ERR_INFO, "info");
    CHECK_ERROR(MPI_Info_free(&environment), MPI_ERR_INFO, "MPI_INFO_ENV");
    MPI_Info stale = info;
    MPI_Info_free(&info);
    CHECK_ERROR(MPI_Info_set(stale, "k", "v"), MPI_ERR_INFO, "info");
}

static void *edit_often(void *unused)
{
    for (int i = 0; i < 2000; i++)
        editing();
    return unused;
}

/* Info calls are thread-safe at every level, while the main thread makes info objects without the lock. */
static void threads(void)
{
    pthread_t others[2];
    for (int i = 0; i < 2; i++)
        CHECK_EQUAL(pthread_create(&others[i], NULL, edit_often, NULL), 0);
    for (int i = 0; i < 2000; i++) {
        MPI_Info info;
        MPI_Comm_get_info(MPI_COMM_WORLD, &info);
        CHECK_EQUAL(MPI_Info_free(&info), MPI_SUCCESS);
    }
    for (int i = 0; i < 2; i++)
        pthread_join(others[i], NULL);
}

int main(int argc, char **argv)
{
    editing();
    environment(argv[0]);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    environment(argv[0]);
    short_buffers();
    bad_arguments();
    threads();
    MPI_Finalize();
    editing();
    environment(argv[0]);
    return 0;
}
