/* The devices' own counts of packets. */
#pragma once

#include "test/support/check_mpi.h"

enum { PACKET = 4096 };

static inline long packets_received(const char *device)
{
    char path[128], text[32];
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/ports/1/hw_counters/rcvd_pkts", device);
    FILE *file = fopen(path, "r");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtol(text, NULL, 10);
}
