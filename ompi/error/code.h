/* Error classes and codes. The library's own codes are their classes. */
#pragma once

#include "ompi/api.h"

/* Whether `code` is predefined, or added and not yet removed. */
bool ompi_code_exists(int code);

/* Keeps opal_error_text for this thread's MPI_Error_string of `code`. A NULL `call` forgets it. */
void ompi_code_remember(int code, const char *call);

/* The standard's name for a predefined code, or the user's text for an added one. The caller frees it. */
char *ompi_code_label(int code);

/* The value of the MPI_LASTUSEDCODE attribute. */
OPAL_INTERNAL extern int ompi_last_used_code;
