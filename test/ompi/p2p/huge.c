/* A message of more than 4 GiB. Its contents repeat with a period that does not divide 2^32, so an
 * offset that wraps around is seen. The sender maps one period many times, and needs little memory. */
// run: -n 2 --mca pml_large_protocol copy
// run: -n 2 --mca pml_large_protocol direct
#include "test/ompi/p2p/suite.h"

#include <sys/mman.h>

enum { PERIOD = 63 << 16 };
static const MPI_Count bytes = (INT64_C(4) << 30) + LARGE;

static int64_t available_memory(void)
{
    FILE *file = fopen("/proc/meminfo", "r");
    CHECK(file);
    char line[256];
    long kibibytes = 0;
    while (fgets(line, sizeof line, file) && sscanf(line, "MemAvailable: %ld", &kibibytes) != 1)
        continue;
    fclose(file);
    return kibibytes * 1024;
}

static unsigned char *reserve(void)
{
    void *memory = mmap(NULL, bytes + PERIOD, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void send_it(void)
{
    unsigned char *out = reserve();
    int file = memfd_create("period", 0);
    CHECK_EQUAL(write(file, pattern(0), PERIOD), PERIOD);
    for (MPI_Count at = 0; at < bytes; at += PERIOD)
        CHECK(mmap(out + at, PERIOD, PROT_READ, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) !=
              MAP_FAILED);
    close(file);
    MPI_Send_c(out, bytes, MPI_BYTE, receiver, 1, WORLD);
}

static void check_size(const MPI_Status *status)
{
    MPI_Count count;
    MPI_Get_count_c(status, MPI_BYTE, &count);
    CHECK_EQUAL(count, bytes);
    CHECK_EQUAL(bytes_of(status), MPI_UNDEFINED);
}

static void receive_it(void)
{
    unsigned char *in = reserve();
    madvise(in, bytes, MADV_HUGEPAGE); /* only for speed */
    memset(in + bytes, UNTOUCHED, GUARD);
    MPI_Status probed = stale_status(), received = stale_status();
    MPI_Probe(SENDER, 1, WORLD, &probed);
    check_size(&probed);
    MPI_Recv_c(in, bytes + GUARD, MPI_BYTE, SENDER, 1, WORLD, &received);
    check_size(&received);
    for (MPI_Count at = 0; at < bytes; at += PERIOD)
        if (memcmp(in + at, pattern(0), OPAL_MIN(PERIOD, bytes - at)) != 0)
            FAIL("the period at offset %ld is wrong", at);
    for (int i = 0; i < GUARD; i++)
        CHECK_EQUAL(in[bytes + i], UNTOUCHED);
}

int main(void)
{
    suite_begin();
    bool enough = available_memory() > bytes + bytes / 4;
    if (!trade(enough) || !enough)
        test_skip("less than 5 GiB of memory is available");
    if (sending)
        send_it();
    else
        receive_it();
    return suite_end();
}
