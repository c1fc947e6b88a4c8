/* Descriptions of failures, warnings and fatal errors. */
#include "opal/error.h"
#include "test/support/capture.h"
#include "test/support/check_unit.h"

#include <pthread.h>
#include <sys/wait.h>

static int check_tag(int tag)
{
    return tag < 0 ? OPAL_ERROR(MPI_ERR_TAG, "tag is %d", tag) : MPI_SUCCESS;
}

static int check_tags(int first, int second)
{
    OPAL_TRY(check_tag(first));
    OPAL_TRY(check_tag(second));
    return MPI_SUCCESS;
}

START_TEST(the_first_failure_is_returned)
{
    ck_assert_int_eq(check_tags(1, 2), MPI_SUCCESS);
    ck_assert_str_eq(opal_error_text(), "");
    ck_assert_int_eq(check_tags(-1, -2), MPI_ERR_TAG);
    ck_assert_str_eq(opal_error_text(), "tag is -1");
    ck_assert_int_eq(check_tags(1, -2), MPI_ERR_TAG);
    ck_assert_str_eq(opal_error_text(), "tag is -2");
}
END_TEST

START_TEST(a_description_may_include_the_one_before)
{
    opal_error_describe("%s", "100%s wrong");
    opal_error_describe("entry %d: %s", 3, opal_error_text());
    ck_assert_str_eq(opal_error_text(), "entry 3: 100%s wrong");
}
END_TEST

START_TEST(a_long_description_is_cut)
{
    opal_error_describe("start%100000s", "end");
    ck_assert_mem_eq(opal_error_text(), "start ", 6);
    ck_assert_uint_ge(strlen(opal_error_text()), MPI_MAX_ERROR_STRING);
    ck_assert_uint_lt(strlen(opal_error_text()), 100000);
}
END_TEST

static void *fail_in_thread(void *unused)
{
    ck_assert_str_eq(opal_error_text(), "");
    opal_error_describe("the other thread's");
    return unused;
}

START_TEST(each_thread_has_its_own_description)
{
    opal_error_describe("the main thread's");
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_in_thread, NULL), 0);
    pthread_join(thread, NULL);
    ck_assert_str_eq(opal_error_text(), "the main thread's");
}
END_TEST

START_TEST(a_warning_names_the_speaker)
{
    opal_speaker = "mpirun";
    int original = capture_begin();
    opal_warn("%d ranks", 4);
    ck_assert_str_eq(capture_end(original), "mpirun: 4 ranks\n");
}
END_TEST

static void check_fatal_error(int exit_status, const char *output)
{
    int original = capture_begin();
    pid_t child = fork();
    if (child == 0)
        opal_fatal("no %s", "room");
    int status = 0;
    waitpid(child, &status, 0);
    ck_assert_str_eq(capture_end(original), output);
    ck_assert(WIFEXITED(status));
    ck_assert_int_eq(WEXITSTATUS(status), exit_status);
}

static void report_differently(int status, const char *message)
{
    fprintf(stderr, "[%s]", message);
    _exit(status + 40);
}

START_TEST(a_fatal_error_ends_the_process)
{
    check_fatal_error(EXIT_FAILURE, "tern: no room\n");
    opal_fatal_hook = report_differently;
    check_fatal_error(EXIT_FAILURE + 40, "[no room]");
}
END_TEST

UNIT_MAIN(the_first_failure_is_returned, a_description_may_include_the_one_before, a_long_description_is_cut,
          each_thread_has_its_own_description, a_warning_names_the_speaker, a_fatal_error_ends_the_process)
