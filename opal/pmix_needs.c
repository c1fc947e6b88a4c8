/* Descriptors and a home folder for PMIx. */
#include "opal/pmix_needs.h"

#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

int opal_spare_descriptors(int wanted)
{
    int spare = 0;
    for (int fd = 0, limit = getdtablesize(); fd < limit && spare < wanted; fd++)
        spare += fcntl(fd, F_GETFD) < 0;
    return spare;
}

bool opal_lend_home(void)
{
    return !getenv("HOME") && !getpwuid(geteuid()) && setenv("HOME", "/nonexistent", true) == 0;
}
