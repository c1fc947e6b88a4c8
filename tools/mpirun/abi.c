/* The library with MPICH's ABI is preloaded, because a program's RPATH overrides LD_LIBRARY_PATH. The
 * library path still leads the loader to its other names. */
#include "tools/mpirun/abi.h"

#include "opal/error.h"
#include "tools/folders.h"

#include <errno.h>
#include <unistd.h>

static const char *find_setting(const struct settings *settings, const char *name, const char *otherwise)
{
    size_t length = strlen(name);
    for (int i = settings->count; i-- > 0;)
        if (strncmp(settings->entries[i], name, length) == 0 && settings->entries[i][length] == '=')
            return settings->entries[i] + length + 1;
    return otherwise;
}

/* Extends a list of the loader's, as `settings` over `base` would have left it. */
static void extend(struct settings *settings, const struct settings *base, const char *name,
                   const char *first, const char *last)
{
    const char *old = find_setting(settings, name, find_setting(base, name, getenv(name) ?: ""));
    settings_add(settings, opal_format("%s=%s%s%s%s%s", name, first, *first && *old ? ":" : "", old,
                                       *last && *old ? ":" : "", last));
}

static int preload(struct settings *settings, const struct settings *base, const char *folder,
                   const char *library)
{
    if (access(library, R_OK) != 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "--abi mpich needs %s: %s", library, strerror(errno));
    if (strpbrk(folder, ":;"))
        return OPAL_ERROR(MPI_ERR_OTHER, "--abi mpich cannot name %s to the loader: it holds ':' or ';'",
                          folder);
    extend(settings, base, "LD_LIBRARY_PATH", folder, "");
    /* Last, so that a preloaded profiling tool comes first. A space would split the list, and then a name
     * that no RPATH has must do. */
    extend(settings, base, "LD_PRELOAD", "", strchr(library, ' ') ? "libtern_mpich.so" : library);
    return MPI_SUCCESS;
}

int abi_select(struct options *options)
{
    int error = MPI_SUCCESS;
    for (struct app *app = options->apps; !error && app < options->apps + options->app_count; app++) {
        if (!app->mpich_abi && !options->apps->mpich_abi)
            continue;
        char *libraries = folder_of_libraries(), *folder = opal_format("%s/tern/mpich", libraries),
             *library = opal_format("%s/libmpi.so.12", folder);
        error = preload(&app->environment, &options->environment, folder, library);
        free(library);
        free(folder);
        free(libraries);
    }
    return error;
}
