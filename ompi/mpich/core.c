/* Loads the core. Both libraries define MPI_Send, so this one is not linked with it: it opens the core
 * privately, where the program can never bind to it, and by its path, because MPICH and Intel MPI have
 * libraries of the same name that a program's RPATH would find first. */
#include "ompi/mpich/mpich.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>

struct mpich_core mpich_core;
struct ompi_foreign *mpich_foreign;

void *mpich_resize(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count, size);
    if (!array)
        errx(EXIT_FAILURE, "tern: no memory for %zu elements of %zu bytes", count, size);
    return array;
}

static void *find(void *core, const char *name)
{
    void *address = dlsym(core, name);
    if (!address)
        errx(EXIT_FAILURE, "tern: %s", dlerror());
    return address;
}

/* This library lies in LIBDIR/tern/mpich. */
static void *open_core(void)
{
    Dl_info self;
    char folder[PATH_MAX], path[PATH_MAX + 32];
    if (!dladdr(&mpich_core, &self) || !realpath(self.dli_fname, folder))
        err(EXIT_FAILURE, "tern: the library with MPICH's ABI cannot find its own file");
    for (int levels = 3; levels > 0 && strrchr(folder, '/'); levels--)
        *strrchr(folder, '/') = '\0';
    snprintf(path, sizeof path, "%s/libmpi_abi.so.1", folder);
    void *core = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!core)
        errx(EXIT_FAILURE, "tern: %s", dlerror());
    return core;
}

__attribute__((constructor)) static void load_core(void)
{
    void *core = open_core();
    char *member = (char *)&mpich_core;
    for (const char *name = mpich_core_names; *name; name += strlen(name) + 1, member += sizeof(void *))
        memcpy(member, &(void *){find(core, name)}, sizeof(void *));
    mpich_foreign = find(core, "ompi_foreign");
    mpich_foreign->bsend_overhead = MPICH_BSEND_OVERHEAD;
    mpich_foreign->spawn_error = mpich_code_out(MPI_ERR_SPAWN);
    mpich_foreign->default_darg = MPICH_DISTRIBUTE_DFLT_DARG;
    mpich_foreign->call_reduction = mpich_call_reduction;
    mpich_foreign->call_errhandler = mpich_call_errhandler;
    mpich_foreign->safety_out = mpich_safety_out;
}
