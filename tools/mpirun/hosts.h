/* The hosts that the user names, in order of first mention. No name is ever looked up. */
#pragma once

#include "opal/base.h"

/* PMIx numbers the ranks of a node with 16 bits. */
enum { MAX_RANKS = UINT16_MAX };

struct host {
    char *name;
    bool is_this_one;
    int slots;     /* 0 if the host was named once, without any */
    int max_slots; /* 0 for no limit */
    int ranks;     /* set by hosts_deal */
};

struct hosts {
    struct host **list;
    int count;
    void *by_name; /* a tree of tsearch */
};

/* Whether `text` is a number from 1 to MAX_RANKS. */
bool parse_count(const char *text, int *count);

/* Adds NAME[:SLOTS],... */
int hosts_add_list(struct hosts *hosts, const char *list);
/* Adds a list as Slurm writes it: login,rack[1-2]n[08-10,15] */
int hosts_add_ranges(struct hosts *hosts, const char *list);
int hosts_add_file(struct hosts *hosts, const char *path);

/* Whether no host but this one is named. */
bool hosts_are_local(const struct hosts *hosts);
/* How many ranks fill the hosts' slots, or give each `per_host` if that is not 0. */
int64_t hosts_capacity(const struct hosts *hosts, int per_host);
/* Decides each host's `ranks`. The hosts fill up in order, or by turns; a surplus is spread evenly. */
int hosts_deal(const struct hosts *hosts, int ranks, int per_host, bool by_turns);
