/* Segments, and the heap in them. */
#include "opal/mappable.h"
#include "test/support/check_unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void assert_failure(int error, int expected, const char *text)
{
    ck_assert_int_eq(error, expected);
    ck_assert_msg(strstr(opal_error_text(), text), "\"%s\" lacks \"%s\"", opal_error_text(), text);
}

static char *allocate(size_t size, size_t alignment)
{
    static void *address; /* gcc 12 takes the value of a local one for a dangling pointer */
    if (opal_mappable_alloc(size, alignment, &address))
        ck_abort_msg("%s", opal_error_text());
    return address;
}

/* Has another process attach the segment and add one to a byte. */
static void increment_in_peer(const struct opal_segment_name *name, size_t offset)
{
    pid_t peer = fork();
    if (peer == 0) {
        int before = open_descriptors();
        void *base;
        if (opal_segment_attach(name, &base))
            _exit(1);
        ((char *)base)[offset]++;
        opal_segment_detach(base, name->size);
        _exit(open_descriptors() == before ? 0 : 2);
    }
    int status;
    ck_assert_int_eq(waitpid(peer, &status, 0), peer);
    ck_assert_int_eq(status, 0);
}

START_TEST(a_peer_shares_a_segment)
{
    int before = open_descriptors();
    struct opal_segment_name name;
    void *base;
    ck_assert_int_eq(opal_segment_create("test", 10000, &name, &base), MPI_SUCCESS);
    ck_assert_int_eq(fcntl(name.file.fd, F_GETFD), FD_CLOEXEC);
    increment_in_peer(&name, 9999);
    ck_assert_int_eq(((char *)base)[9999], 1);

    void *second;
    ck_assert_int_eq(opal_segment_attach(&name, &second), MPI_SUCCESS);
    opal_segment_destroy(&name, base);
    ck_assert_int_eq(((char *)second)[9999], 1);
    ck_assert_int_eq(open_descriptors(), before);
    assert_failure(opal_segment_attach(&name, &base), MPI_ERR_OTHER, "cannot open");
}
END_TEST

START_TEST(another_file_is_refused)
{
    struct opal_segment_name name, other;
    void *base;
    ck_assert_int_eq(opal_segment_create("test", MIB, &name, &base), MPI_SUCCESS);
    ck_assert_int_eq(opal_segment_create("test", MIB, &other, &base), MPI_SUCCESS);
    int before = open_descriptors();
    other.file.fd = name.file.fd;
    assert_failure(opal_segment_attach(&other, &base), MPI_ERR_OTHER, "No such file");
    ck_assert_int_eq(open_descriptors(), before);
}
END_TEST

START_TEST(limits_are_errors)
{
    struct opal_segment_name name;
    void *base;
    int before = open_descriptors();
    assert_failure(opal_segment_create("test", (size_t)1 << 62, &name, &base), MPI_ERR_NO_MEM, "cannot map");
    ck_assert_int_eq(open_descriptors(), before);
    assert_failure(opal_mappable_alloc(SIZE_MAX, 1, &base), MPI_ERR_NO_MEM, "this node has");
    assert_failure(opal_mappable_alloc(1, (size_t)1 << 62, &base), MPI_ERR_NO_MEM, "the alignment is");
}
END_TEST

START_TEST(a_segment_ignores_the_limit_on_file_sizes)
{
    struct rlimit before;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &before), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, before.rlim_max}), 0);
    struct opal_segment_name name;
    void *base, *second;
    ck_assert_int_eq(opal_segment_create("test", 2 * MIB + 1, &name, &base), MPI_SUCCESS);
    ck_assert_int_eq(opal_segment_attach(&name, &second), MPI_SUCCESS);
    ((char *)base)[2 * MIB] = 9;
    ck_assert_int_eq(((char *)second)[2 * MIB], 9);
    name.file.answer++;
    assert_failure(opal_segment_attach(&name, &(void *){NULL}), MPI_ERR_OTHER, "another IPC namespace");
    name.file.answer--;
    opal_segment_detach(second, name.size);
    opal_segment_destroy(&name, base);
    assert_failure(opal_segment_attach(&name, &second), MPI_ERR_OTHER, "cannot attach");
}
END_TEST

static int connect_to_owner(const struct opal_memfd_name *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length =
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tern.%d.%08x", name->pid, name->socket);
    int caller = socket(AF_UNIX, SOCK_DGRAM, 0);
    ck_assert_int_eq(bind(caller, (void *)&address, sizeof address.sun_family), 0);
    ck_assert_int_eq(
        connect(caller, (void *)&address, (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 + length), 0);
    return caller;
}

/* The owner takes datagrams in order, so its reply to the last shows that it has ignored the others. */
START_TEST(the_owner_answers_only_those_who_know_the_secret)
{
    struct opal_segment_name name;
    void *base;
    ck_assert_int_eq(opal_segment_create("test", MIB, &name, &base), MPI_SUCCESS);
    int stranger = connect_to_owner(&name.file), peer = connect_to_owner(&name.file);
    struct {
        uint64_t secret;
        int32_t fd;
        uint32_t identity;
    } request = {0, name.file.fd, name.file.identity}, response;
    for (int i = 0; i < 2000; i++) {
        request.secret = name.file.question ^ UINT64_C(1) << i % 64;
        size_t size = i % 3 ? sizeof request : (size_t)i % sizeof request;
        ck_assert_int_eq(send(stranger, &request, size, 0), size);
    }
    request.secret = name.file.question;
    ck_assert_int_eq(send(peer, &request, sizeof request, 0), sizeof request);
    ck_assert_int_eq(recv(peer, &response, sizeof response, 0), sizeof response);
    ck_assert_uint_eq(response.secret, name.file.answer);
    ck_assert_int_eq(recv(stranger, &response, sizeof response, MSG_DONTWAIT), -1);
}
END_TEST

START_TEST(a_name_survives_as_text)
{
    struct opal_segment_name name, copy;
    ck_assert_int_eq(opal_segment_create("test", MIB, &name, &(void *){NULL}), MPI_SUCCESS);
    char *text = opal_segment_name_format(&name);
    ck_assert_str_eq(opal_segment_name_parse(text, &copy), "");
    ck_assert_mem_eq(&copy, &name, sizeof name);
    ck_assert_ptr_null(opal_segment_name_parse(text + 1, &copy));
    free(text);
}
END_TEST

START_TEST(blocks_are_aligned_and_disjoint)
{
    enum { SLOTS = 200 };
    struct {
        unsigned char *address;
        size_t size;
    } slots[SLOTS] = {0};
    unsigned seed = 1;
    for (int round = 0; round < 4000; round++) {
        int slot = rand_r(&seed) % SLOTS;
        for (size_t i = 0; i < slots[slot].size; i++)
            if (slots[slot].address[i] != slot)
                ck_abort_msg("byte %zu of a block of %zu was overwritten", i, slots[slot].size);
        if (slots[slot].address)
            ck_assert(opal_mappable_free(slots[slot].address));
        size_t size = (size_t)rand_r(&seed) % ((size_t)1 << round % 18),
               alignment = (size_t)1 << rand_r(&seed) % 22;
        char *address = allocate(size, alignment);
        ck_assert_uint_eq((uintptr_t)address % OPAL_MAX(alignment, size >= 4096 ? 4096 : 64), 0);
        slots[slot].address = memset(address, slot, size);
        slots[slot].size = size;
    }
}
END_TEST

START_TEST(many_blocks_take_few_descriptors)
{
    static char *blocks[100000];
    int before = open_descriptors();
    for (size_t i = 0; i < OPAL_COUNT_OF(blocks); i++)
        blocks[i] = allocate(i % 10 ? i : MIB, 1);
    ck_assert_int_le(open_descriptors(), before + 4);
    size_t freed = 0;
    for (size_t i = 0; i < OPAL_COUNT_OF(blocks); i++)
        freed += opal_mappable_free(blocks[i]);
    ck_assert_uint_eq(freed, OPAL_COUNT_OF(blocks));
}
END_TEST

START_TEST(only_blocks_in_use_are_freed)
{
    char local;
    ck_assert(!opal_mappable_free(&local));
    char *block = allocate(1000, 1);
    ck_assert(!opal_mappable_free(block + 64));
    ck_assert(opal_mappable_free(block));
    ck_assert(!opal_mappable_free(block));
    ck_assert_ptr_eq(allocate(1000, 1), block);
}
END_TEST

START_TEST(a_large_block_returns_its_pages)
{
    char *neighbour = memset(allocate(100, 1), 7, 100), *block = memset(allocate(5 * MIB, 1), 1, 5 * MIB);
    struct opal_segment_name name;
    size_t offset;
    struct stat file;
    ck_assert(opal_mappable_locate(block, 5 * MIB, &name, &offset));
    ck_assert_int_eq(fstat(name.file.fd, &file), 0);
    ck_assert_int_ge(file.st_blocks * 512, 5 * MIB);
    ck_assert(opal_mappable_free(block));
    ck_assert_int_eq(fstat(name.file.fd, &file), 0);
    ck_assert_int_le(file.st_blocks * 512, 2 * MIB); /* the neighbour's page may be a huge one */
    ck_assert_int_eq(neighbour[99], 7);
}
END_TEST

static long minor_faults(void)
{
    struct rusage usage;
    ck_assert_int_eq(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_minflt;
}

START_TEST(a_block_in_a_loop_keeps_its_pages)
{
    for (size_t size = 64 << 10; size <= 16 * MIB; size *= 4) {
        long faults = 0;
        for (int round = 0; round < 6; round++) {
            char *block = allocate(size, 1);
            long before = minor_faults();
            for (size_t at = 0; at < size; at += 4096)
                block[at] = 1;
            faults += round >= 2 ? minor_faults() - before : 0;
            ck_assert(opal_mappable_free(block));
        }
        ck_assert_int_le(faults, 8);
    }
}
END_TEST

START_TEST(an_empty_heap_holds_nothing)
{
    int before = open_descriptors();
    static char *blocks[5000];
    unsigned seed = 2;
    for (size_t i = 0; i < OPAL_COUNT_OF(blocks); i++)
        blocks[i] = allocate((size_t)rand_r(&seed) % 30000, (size_t)1 << rand_r(&seed) % 15);
    for (size_t i = 0; i < OPAL_COUNT_OF(blocks); i++)
        ck_assert(opal_mappable_free(blocks[i * 7 % OPAL_COUNT_OF(blocks)]));
    opal_mappable_trim();
    ck_assert_int_eq(open_descriptors(), before);
}
END_TEST

START_TEST(a_peer_finds_a_block)
{
    struct opal_segment_name name;
    size_t offset;
    char *blocks[] = {allocate(500, 1), allocate(500, 1), allocate(100 * MIB, 1)};
    for (size_t i = 0; i < OPAL_COUNT_OF(blocks); i++) {
        blocks[i][300] = 41;
        ck_assert(opal_mappable_locate(blocks[i] + 300, 200, &name, &offset));
        increment_in_peer(&name, offset);
        ck_assert_int_eq(blocks[i][300], 42);
        ck_assert(!opal_mappable_locate(blocks[i] + 300, name.size - offset + 1, &name, &offset));
    }
    ck_assert(!opal_mappable_locate(&name, 1, &name, &offset));
}
END_TEST

UNIT_MAIN(a_peer_shares_a_segment, another_file_is_refused, limits_are_errors,
          blocks_are_aligned_and_disjoint, many_blocks_take_few_descriptors, only_blocks_in_use_are_freed,
          a_large_block_returns_its_pages, a_peer_finds_a_block, a_segment_ignores_the_limit_on_file_sizes,
          the_owner_answers_only_those_who_know_the_secret, a_name_survives_as_text,
          a_block_in_a_loop_keeps_its_pages, an_empty_heap_holds_nothing)
