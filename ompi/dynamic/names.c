/* Publishing the names of ports. */
#include "opal/names.h"
#include "ompi/api.h"
#include "ompi/object/info.h"

static int check_service(const char *service, MPI_Info info, int error_class)
{
    OPAL_TRY(ompi_check_text("service_name", service, OPAL_SERVICE_NAME, error_class));
    if (!*service)
        return OPAL_ERROR(error_class, "service_name is empty");
    return ompi_info_get_hints("info", info, &(struct ompi_info *){NULL});
}

static int check_pair(const char *service, MPI_Info info, const char *port)
{
    OPAL_TRY(check_service(service, info, MPI_ERR_SERVICE));
    OPAL_TRY(ompi_check_text("port_name", port, MPI_MAX_PORT_NAME, MPI_ERR_PORT));
    return *port ? MPI_SUCCESS : OPAL_ERROR(MPI_ERR_PORT, "port_name is empty");
}

static int publish(const char *service, MPI_Info info, const char *port)
{
    OPAL_TRY(check_pair(service, info, port));
    return opal_names_publish(service, port);
}

OMPI_API(Publish_name, const char *service_name, MPI_Info info, const char *port_name)
{
    return OMPI_CALL(MPI_COMM_SELF, publish(service_name, info, port_name));
}

static int look_up(const char *service, MPI_Info info, char *port)
{
    OPAL_TRY(check_service(service, info, MPI_ERR_NAME));
    OPAL_TRY(ompi_check_pointer("port_name", port));
    return opal_names_look_up(service, port);
}

OMPI_API(Lookup_name, const char *service_name, MPI_Info info, char *port_name)
{
    return OMPI_CALL(MPI_COMM_SELF, look_up(service_name, info, port_name));
}

static int unpublish(const char *service, MPI_Info info, const char *port)
{
    char published[MPI_MAX_PORT_NAME];
    OPAL_TRY(check_pair(service, info, port));
    int error = opal_names_look_up(service, published);
    if (!error && strcmp(published, port) != 0)
        return OPAL_ERROR(MPI_ERR_SERVICE, "the service \"%s\" is published with another port", service);
    if (!error)
        error = opal_names_withdraw(service);
    return error == MPI_ERR_NAME ? MPI_ERR_SERVICE : error;
}

OMPI_API(Unpublish_name, const char *service_name, MPI_Info info, const char *port_name)
{
    return OMPI_CALL(MPI_COMM_SELF, unpublish(service_name, info, port_name));
}
