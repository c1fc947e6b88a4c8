/* Outsiders: the processes of other jobs. No launcher need know both jobs, so a process makes itself
 * known by a card, which holds what would otherwise be fetched from the launcher. All of a job's ranks
 * get their numbers when the first of its cards arrives, so regular groups stay regular. */
#pragma once

#include "opal/rte.h"

enum { OPAL_CARD_VALUES = 944 }; /* enough for sm, ofi and tcp together */

/* It travels as bytes. */
struct opal_card {
    struct opal_name name;
    char host[64];
    char values[OPAL_CARD_VALUES]; /* each a hash of its key, its size and its bytes; then zeros */
};

/* This process's card, with what opal_card_add has put on it. */
struct opal_card opal_card_own(void);
void opal_card_clear(void);
/* Gives the number of the card's process, which may be of this job. Fails if the card is garbled. */
int opal_card_accept(const struct opal_card *card, opal_proc *proc);

/* For rte.c. NULL unless the outsider's card has arrived. */
const struct opal_card *opal_outsider_card(opal_proc proc);
uint32_t opal_outsider_node(opal_proc proc);
int opal_outsider_fetch(opal_proc proc, const char *key, size_t size, void *value);
