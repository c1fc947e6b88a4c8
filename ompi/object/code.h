/* Error classes and codes. The library's own codes are their classes. */
#pragma once

#include "ompi/base/argument.h"
#include "ompi/base/handle.h"

/* Whether `code` is predefined, or added and not yet removed. */
bool ompi_code_exists(int code);

/* Keeps opal_error_text for this thread's MPI_Error_string of `code`. A NULL `call` forgets it. */
void ompi_code_remember(int code, const char *call);

/* The standard's name for a predefined code, or the user's text for an added one. The caller frees it. */
char *ompi_code_label(int code);

/* The value of the MPI_LASTUSEDCODE attribute. */
OPAL_INTERNAL extern int ompi_last_used_code;

/* The work of the MPI calls of similar names, with the checks of their arguments. */
int ompi_code_class(int errorcode, int *errorclass);
int ompi_code_string(int errorcode, char *string, int *resultlen);
int ompi_code_add_class(int *errorclass);
int ompi_code_add(int errorclass, int *errorcode);
int ompi_code_add_string(int errorcode, const char *string);
int ompi_code_remove_string(int errorcode);
int ompi_code_remove(int code, bool as_class);
