/* Finding and loading plug-ins. One that is accepted stays loaded for good, because the tables of
 * components, parameters and counters point into it. */
#include "opal/plugin.h"

#include "opal/component.h"
#include "opal/error.h"
#include "opal/param.h"
#include "opal/rte.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>

OPAL_PARAM_TEXT(component_path, "", "Folders with plug-ins, with colons between, searched before Tern's own");

struct search {
    const char *framework, *list;
    unsigned version;
    bool wanted;
};

void opal_plugin_show_version(unsigned version)
{
    opal_loading.shown = opal_loading.expected ? version : 0;
}

static bool is_declared(const struct opal_component *component)
{
    for (const struct opal_component *each = opal_components(); each; each = each->next)
        if (strcmp(each->framework, component->framework) == 0 && strcmp(each->name, component->name) == 0)
            return true;
    return false;
}

/* MPI_ERR_ABI means that the file is at fault; another failure may be a library that this host lacks. */
static int load(const struct search *search, const char *path, const struct opal_component *expected)
{
    /* Debian's libfabric links libinfinipath, which would replace the program's handlers of SIGTERM, SIGINT
     * and the fatal signals as it is loaded. */
    setenv("IPATH_NO_BACKTRACE", "1", false);
    opal_loading.expected = search->version;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    unsigned version = opal_loading.shown;
    opal_loading = (struct opal_loading){0};
    if (!handle)
        return OPAL_ERROR(MPI_ERR_OTHER, "%s", dlerror());
    if (version == search->version)
        return is_declared(expected)
                   ? MPI_SUCCESS
                   : OPAL_ERROR(MPI_ERR_ABI, "%s has no component named %s", path, expected->name);
    dlclose(handle);
    if (!version)
        return OPAL_ERROR(MPI_ERR_ABI, "%s is not a plug-in for Tern", path);
    return OPAL_ERROR(MPI_ERR_ABI,
                      "%s was built for version %u of the %s interface, but this Tern has version %u", path,
                      version, search->framework, search->version);
}

static int consider(const struct search *search, const char *path, const char *name)
{
    struct opal_component component = {.framework = search->framework, .name = name, .help = "A plug-in"};
    if (is_declared(&component))
        return MPI_SUCCESS;
    enum opal_selection selection = opal_component_selection(&component, search->list);
    const char *why = "not needed in this job";
    if (selection == OPAL_REQUIRED || (selection == OPAL_ALLOWED && search->wanted)) {
        int error = load(search, path, &component);
        if (error == MPI_SUCCESS)
            return MPI_SUCCESS;
        why = opal_error_text();
        if (selection == OPAL_REQUIRED)
            return OPAL_ERROR(error, "plug-in %s cannot be loaded: %s", name, why);
        if (error == MPI_ERR_ABI && opal_job.rank == 0)
            opal_warn("plug-in %s cannot be loaded: %s", name, why);
    }
    component.name = opal_strdup(name);
    component.unavailable = opal_strdup(why);
    opal_component_declare(memcpy(opal_alloc(sizeof component), &component, sizeof component));
    return MPI_SUCCESS;
}

static int consider_file(const struct search *search, const char *folder, const char *file)
{
    static const char suffix[] = ".so";
    size_t start = strlen(search->framework) + 1, length = strlen(file);
    if (length <= start + strlen(suffix) || strncmp(file, search->framework, start - 1) != 0 ||
        file[start - 1] != '_' || strcmp(file + length - strlen(suffix), suffix) != 0)
        return MPI_SUCCESS;
    char *path = opal_format("%s/%s", folder, file);
    char *name = opal_format("%.*s", (int)(length - start - strlen(suffix)), file + start);
    int error = consider(search, path, name);
    free(path);
    free(name);
    return error;
}

/* In order of name, so that all processes break ties of priority alike. */
static int search_folder(const struct search *search, const char *folder, bool must_exist)
{
    struct dirent **files;
    int count = scandir(folder, &files, NULL, versionsort), error = MPI_SUCCESS;
    if (count < 0)
        return must_exist ? OPAL_ERROR(MPI_ERR_ARG, "parameter component_path names \"%.400s\": %s", folder,
                                       strerror(errno))
                          : MPI_SUCCESS;
    for (int i = 0; i < count; i++) {
        if (error == MPI_SUCCESS)
            error = consider_file(search, folder, files[i]->d_name);
        free(files[i]);
    }
    free(files);
    return error;
}

static int search_own_folder(const struct search *search)
{
    Dl_info library;
    const char *slash = dladdr(&opal_loading, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (!slash)
        return MPI_SUCCESS;
    char *folder = opal_format("%.*s/tern", (int)(slash - library.dli_fname), library.dli_fname);
    int error = search_folder(search, folder, false);
    free(folder);
    return error;
}

int opal_plugins_load(const char *framework, unsigned version, const char *list, bool wanted)
{
    struct search search = {framework, list, version, wanted};
    char *folders = opal_strdup(component_path), *rest = folders;
    int error = MPI_SUCCESS;
    for (const char *folder; error == MPI_SUCCESS && (folder = strtok_r(rest, ":", &rest));)
        error = search_folder(&search, folder, true);
    free(folders);
    OPAL_TRY(error);
    OPAL_TRY(search_own_folder(&search));
    return opal_params_read();
}
