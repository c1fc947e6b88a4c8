/* Connects to the launcher as MPI_Init does, and dies while the other ranks wait in the fence. */
#include <pmix.h>
#include <unistd.h>

int main(void)
{
    pmix_proc_t self;
    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS)
        return 1;
    usleep(300 * 1000);
    _exit(6);
}
