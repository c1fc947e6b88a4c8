/* Info objects: ordered sets of keys with text values. A NULL object reads as an empty one. */
#pragma once

#include "ompi/base/argument.h"
#include "ompi/base/handle.h"

struct ompi_info_entry {
    char *key, *value;
};

struct ompi_info {
    struct ompi_object object;
    int count;
    struct ompi_info_entry *entries;
};

int ompi_info_get(const char *argument, MPI_Info handle, struct ompi_info **info);
/* For an argument that carries hints: MPI_INFO_NULL gives NULL. */
int ompi_info_get_hints(const char *argument, MPI_Info handle, struct ompi_info **info);
MPI_Info ompi_info_handle(struct ompi_info *info);

/* A new object with the same entries. */
struct ompi_info *ompi_info_copy(const struct ompi_info *info);
void ompi_info_free(struct ompi_info *info);
/* NULL if the key is absent. */
const char *ompi_info_lookup(const struct ompi_info *info, const char *key);
void ompi_info_set(struct ompi_info *info, const char *key, const char *value);
int ompi_info_delete(struct ompi_info *info, const char *key);
/* Sets the keys of MPI_INFO_ENV. If `argc` is 0, the command line is the process's own. */
void ompi_info_describe_process(struct ompi_info *info, int argc, char *argv[]);
