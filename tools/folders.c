/* Built with WRAPPER_BINDIR, WRAPPER_INCLUDEDIR and WRAPPER_LIBDIR defined as they were configured. */
#include "tools/folders.h"

#include "opal/error.h"

#include <errno.h>
#include <unistd.h>

/* Where a folder that was configured as `configured` is now. */
static char *relocate(const char *configured)
{
    char *here = realpath("/proc/self/exe", NULL);
    if (!here)
        opal_fatal("cannot find my own executable: %s", strerror(errno));
    *strrchr(here, '/') = '\0';
    /* Climb from the folder of programs to what it shares with the other one, and descend. */
    static const char programs[] = WRAPPER_BINDIR "/";
    size_t shared = 0;
    for (size_t i = 0; programs[i] && programs[i] == configured[i]; i++)
        if (programs[i] == '/')
            shared = i;
    for (const char *rest = programs + shared; rest[1]; rest++)
        if (rest[0] == '/' && rest[1] != '/' && strrchr(here, '/'))
            *strrchr(here, '/') = '\0';
    char *folder = opal_format("%s%s", here, configured + shared);
    free(here);
    if (access(folder, F_OK) == 0)
        return folder;
    free(folder); /* the folder of programs is a link to elsewhere */
    return opal_strdup(configured);
}

char *folder_of_headers(void)
{
    return relocate(WRAPPER_INCLUDEDIR);
}

char *folder_of_libraries(void)
{
    return relocate(WRAPPER_LIBDIR);
}
