/* Windows as objects: attributes, names, hints, handlers and shared memory; and the class and message for
 * each bad argument and each call at the wrong time. */
// run: -n 3
#include "test/ompi/osc/windows.h"

static int deletions, handled;
static MPI_Win blamed;

static int count_deletion(MPI_Win win, int keyval, void *value, void *state)
{
    (void)keyval, (void)value;
    CHECK(win == *(MPI_Win *)state);
    deletions++;
    return MPI_SUCCESS;
}

static void note_error(MPI_Win *win, int *code,
                       ...) // NOLINT(readability-non-const-parameter): the standard's type
{
    blamed = *win;
    handled = *code;
}

static void *attribute(MPI_Win win, int keyval)
{
    void *value;
    int flag;
    MPI_Win_get_attr(win, keyval, &value, &flag);
    return flag ? value : &deletions;
}

static void check_hint(MPI_Win win, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64];
    int flag;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &flag);
    CHECK(expected ? flag && strcmp(value, expected) == 0 : !flag);
    MPI_Info_free(&info);
}

static void windows_describe_themselves(void)
{
    static int memory[4];
    MPI_Win win;
    MPI_Win_create_c(memory, sizeof memory, 4, MPI_INFO_NULL, WORLD, &win);
    CHECK(attribute(win, MPI_WIN_BASE) == memory &&
          *(MPI_Aint *)attribute(win, MPI_WIN_SIZE) == sizeof memory);
    CHECK(*(int *)attribute(win, MPI_WIN_DISP_UNIT) == 4 &&
          *(int *)attribute(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_CREATE);

    char name[MPI_MAX_OBJECT_NAME];
    int length, relation, keyval;
    MPI_Win_set_name(win, "grid  ");
    MPI_Win_get_name(win, name, &length);
    CHECK(length == 4 && strcmp(name, "grid") == 0);
    MPI_Group group, all;
    MPI_Win_get_group(win, &group);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_compare(group, all, &relation);
    CHECK_EQUAL(relation, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&all);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Info_set(info, "no_locks", "perhaps");
    MPI_Info_set(info, "colour", "blue");
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    check_hint(win, "accumulate_ordering", "none");
    check_hint(win, "no_locks", "false");
    check_hint(win, "colour", NULL);

    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &keyval, &win);
    MPI_Win_set_attr(win, keyval, name);
    CHECK(attribute(win, keyval) == name);
    MPI_Win_delete_attr(win, keyval);
    CHECK(attribute(win, keyval) == &deletions && deletions == 1);
    MPI_Win_set_attr(win, keyval, name);
    MPI_Win_free_keyval(&keyval);

    MPI_Errhandler handler, current;
    MPI_Win_get_errhandler(win, &current);
    CHECK(current == MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(note_error, &handler);
    CHECK_ERROR(MPI_Comm_set_errhandler(WORLD, handler), MPI_ERR_ERRHANDLER, "created for a window");
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_call_errhandler(win, MPI_ERR_OTHER);
    CHECK(blamed == win && handled == MPI_ERR_OTHER);
    CHECK_ERROR(MPI_Win_set_attr(win, MPI_WIN_BASE, name), MPI_ERR_KEYVAL, "can only be read");
    CHECK_EQUAL(handled, MPI_ERR_KEYVAL);
    MPI_Win stale = win;
    MPI_Win_free(&win);
    CHECK_EQUAL(deletions, 2);
    CHECK_ERROR(MPI_Win_fence(0, stale), MPI_ERR_WIN, "has been freed");
}

/* Rank 0 gives no memory, and the others an odd amount. */
static void shared_memory_is_shared(bool apart)
{
    MPI_Comm node;
    MPI_Info info;
    MPI_Win win;
    MPI_Aint size, wide_unit;
    char *own, *theirs, *next = NULL;
    int member, members, unit;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &member);
    MPI_Comm_size(node, &members);
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", apart ? "true" : "false");
    MPI_Win_allocate_shared_c(3 * (MPI_Aint)member, member + 1, info, node, &own, &win);
    MPI_Info_free(&info);
    CHECK(member || !own == apart);
    if (member)
        memset(own, member, 3 * (size_t)member);
    MPI_Win_fence(0, win);
    for (int other = 1; other < members; other++) {
        MPI_Win_shared_query(win, other, &size, &unit, &theirs);
        CHECK(size == 3 * (MPI_Aint)other && unit == other + 1 && theirs[size - 1] == other);
        CHECK(!next || (theirs == next) != apart);
        next = theirs + size;
    }
    MPI_Win_shared_query_c(win, MPI_PROC_NULL, &size, &wide_unit, &theirs);
    CHECK(members > 1 ? size == 3 && wide_unit == 2 && *theirs == 1 : size == 0);
    MPI_Win_free(&win);
    MPI_Comm_free(&node);
}

static void creation_checks_its_arguments(void)
{
    MPI_Win win;
    void *base;
    CHECK_ERROR(MPI_Win_create(&base, -1, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE, "size is -1");
    CHECK_ERROR(MPI_Win_create(NULL, 8, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_ARG, "base is NULL");
    CHECK_ERROR(MPI_Win_allocate(8, 0, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_DISP, "disp_unit is 0");
    CHECK_ERROR(MPI_Win_allocate_c(rank == 1 ? INT64_C(1) << 60 : 8, 1, MPI_INFO_NULL, WORLD, &base, &win),
                MPI_ERR_NO_MEM,
                rank == 1 ? "this node has" : "rank 1 could not make its part of the window: size is");
    CHECK_ERROR(MPI_Win_allocate_shared(INT64_C(1) << 60, 1, MPI_INFO_NULL, WORLD, &base, &win),
                one_node ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED, "");
    CHECK(win == MPI_WIN_NULL);
    CHECK_ERROR(MPI_Win_free(&win), MPI_ERR_WIN, "MPI_WIN_NULL");
}

static void user_sum(void *in, void *inout, int *count,
                     MPI_Datatype *type) // NOLINT(readability-non-const-parameter)
{
    (void)in, (void)inout, (void)count, (void)type;
    FAIL("a user's operation was applied to a window");
}

static void operations_check_their_arguments(MPI_Win win)
{
    int data[4] = {1, 1, 1, 1}, result[4];
    MPI_Datatype backwards;
    MPI_Op op;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Op_create(user_sum, 1, &op);
    MPI_Win_lock_all(0, win);
    MPI_Win_flush(right, win);
    CHECK_ERROR(MPI_Put(data, 2, MPI_INT, right, 3, 2, MPI_INT, win), MPI_ERR_RMA_RANGE, "reaches byte 19");
    CHECK_ERROR(MPI_Put(data, 2, MPI_INT, right, 0, 1, backwards, win), MPI_ERR_RMA_RANGE, "reaches byte -4");
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, right, INT64_C(1) << 62, 1, MPI_INT, win), MPI_ERR_RMA_RANGE,
                "has 16 bytes");
    CHECK_ERROR(MPI_Fetch_and_op(data, result, MPI_INT, right, 4, MPI_SUM, win), MPI_ERR_RMA_RANGE,
                "has 16 bytes");
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, right, -1, 1, MPI_INT, win), MPI_ERR_DISP, "target_disp is -1");
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, ranks, 0, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank");
    CHECK_ERROR(MPI_Put(NULL, 1, MPI_INT, right, 0, 1, MPI_INT, win), MPI_ERR_BUFFER, "origin_addr is NULL");
    CHECK_ERROR(MPI_Put(data, 2, MPI_INT, right, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE,
                "the origin has 8 bytes");
    CHECK_ERROR(MPI_Get(data, 1, MPI_INT, right, 0, 2, MPI_INT, win), MPI_ERR_TRUNCATE, "the origin holds 4");
    CHECK_ERROR(MPI_Get(data, 1, MPI_INT, right, 0, -1, MPI_INT, win), MPI_ERR_COUNT, "target_count is -1");
    CHECK_ERROR(MPI_Rget(data, 1, MPI_INT, right, 0, 1, MPI_INT, win, NULL), MPI_ERR_ARG, "request is NULL");
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_INT, right, 0, 1, MPI_INT, op, win), MPI_ERR_OP,
                "user's operation");
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP,
                "calls that fetch");
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_MAXLOC, win), MPI_ERR_OP,
                "MPI_INT");
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_INT, right, 0, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE,
                "the same predefined");
    CHECK_ERROR(MPI_Compare_and_swap(data, data, result, MPI_FLOAT, right, 0, win), MPI_ERR_TYPE, "integer");
    CHECK_ERROR(MPI_Win_attach(win, data, sizeof data), MPI_ERR_RMA_FLAVOR, "MPI_Win_create_dynamic");
    CHECK_EQUAL(MPI_Put(data, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, win), MPI_SUCCESS);
    MPI_Win_unlock_all(win);
    MPI_Op_free(&op);
    MPI_Type_free(&backwards);
}

static void calls_need_their_epochs(MPI_Win win)
{
    int one = 1, flag = 0;
    CHECK_ERROR(MPI_Put(&one, 1, MPI_INT, right, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "no access epoch");
    CHECK_ERROR(MPI_Win_flush(right, win), MPI_ERR_RMA_SYNC, "no lock");
    CHECK_ERROR(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock");
    CHECK_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC, "MPI_Win_lock_all");
    CHECK_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    CHECK_ERROR(MPI_Win_lock(0, right, 0, win), MPI_ERR_LOCKTYPE, "lock_type is 0");
    CHECK_ERROR(MPI_Win_fence(MPI_MODE_NOCHECK, win), MPI_ERR_ASSERT, "assert is");

    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_ERR_RMA_SYNC, "already holds");
    CHECK_ERROR(MPI_Put(&one, 1, MPI_INT, left, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "no access epoch");
    CHECK_ERROR(MPI_Win_unlock(left, win), MPI_ERR_RMA_SYNC, "no access epoch");
    CHECK_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock began");
    CHECK_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_lock began");
    MPI_Win_unlock(right, win);

    MPI_Win_fence(0, win);
    MPI_Get(&one, 1, MPI_INT, right, 0, 1, MPI_INT, win);
    CHECK_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_fence began");
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_ERROR(MPI_Put(&one, 1, MPI_INT, right, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "no access epoch");

    /* A start need not wait for the post, and a test stays false until the origin completes. */
    MPI_Group origin = group_of(left), target = group_of(right);
    MPI_Win_start(target, 0, win);
    MPI_Win_post(origin, 0, win);
    CHECK_ERROR(MPI_Win_post(origin, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_post began");
    MPI_Win_test(win, &flag);
    CHECK(!flag);
    MPI_Barrier(WORLD);
    MPI_Win_complete(win);
    while (!flag)
        MPI_Win_test(win, &flag);
    CHECK_ERROR(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

int main(void)
{
    ring_begin(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    windows_describe_themselves();
    shared_memory_is_shared(false);
    shared_memory_is_shared(true);
    creation_checks_its_arguments();

    MPI_Win win;
    int *memory;
    MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    memset(memory, 0, 4 * sizeof(int));
    MPI_Barrier(WORLD);
    operations_check_their_arguments(win);
    calls_need_their_epochs(win);
    CHECK(!memchr(memory, 1, 4 * sizeof(int)));
    MPI_Win_free(&win);
    return MPI_Finalize();
}
