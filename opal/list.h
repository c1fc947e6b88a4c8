/* Intrusive, circular, doubly linked lists. The same structure is the head and the link. */
#pragma once

#include "opal/base.h"

struct opal_list {
    struct opal_list *next, *previous;
};

#define OPAL_LIST_INIT(head) \
    { \
        &(head), &(head) \
    }

/* Visits each link. The body may remove the current one. */
#define OPAL_LIST_EACH(link, head) \
    for (struct opal_list *link = (head)->next, *after_##link = link->next; link != (head); \
         link = after_##link, after_##link = link->next)

static inline void opal_list_init(struct opal_list *head)
{
    head->next = head->previous = head;
}

static inline bool opal_list_empty(const struct opal_list *head)
{
    return head->next == head;
}

static inline void opal_list_append(struct opal_list *head, struct opal_list *link)
{
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

static inline void opal_list_remove(struct opal_list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

/* The list must not be empty. */
static inline struct opal_list *opal_list_take_first(struct opal_list *head)
{
    struct opal_list *first = head->next;
    head->next = first->next;
    head->next->previous = head;
    return first;
}
