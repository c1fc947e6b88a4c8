/* Descriptions of failures, warnings and fatal errors. */
#include "opal/error.h"

#include <stdarg.h>
#include <stdio.h>

enum { TEXT_SIZE = 1024 };

const char *opal_speaker = "tern";
void (*opal_fatal_hook)(int status, const char *message);

static _Thread_local char description[TEXT_SIZE];

void opal_error_describe(const char *format, ...)
{
    char text[TEXT_SIZE]; /* the arguments may point into the description */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(description, text, strlen(text) + 1);
}

const char *opal_error_text(void)
{
    return description;
}

void opal_warn(const char *format, ...)
{
    char text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", opal_speaker, text);
}

void opal_fatal(const char *format, ...)
{
    char text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (opal_fatal_hook)
        opal_fatal_hook(EXIT_FAILURE, text);
    opal_warn("%s", text);
    exit(EXIT_FAILURE);
}
