/* Info objects: ordered sets of keys with text values. A NULL object reads as an empty one. */
#pragma once

#include "ompi/api.h"

struct ompi_info;

/* For an argument that carries hints: MPI_INFO_NULL gives NULL. */
int ompi_info_get_hints(const char *argument, MPI_Info handle, struct ompi_info **info);
MPI_Info ompi_info_handle(struct ompi_info *info);

/* A new object with the same entries. */
struct ompi_info *ompi_info_copy(const struct ompi_info *info);
void ompi_info_free(struct ompi_info *info);
/* NULL if the key is absent. */
const char *ompi_info_lookup(const struct ompi_info *info, const char *key);
void ompi_info_set(struct ompi_info *info, const char *key, const char *value);
