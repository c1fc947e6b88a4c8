/* Finding a deadlock among the ranks on this node, and saying what they wait for. */
#pragma once

#include "opal/hang.h"
#include "tools/mpirun/job.h"

/* hang.c: the questions. hang_prepare comes before the ranks start, and after the server has. */
void hang_prepare(const struct job *job);
/* When hang_look is next due, on opal_now's clock. */
uint64_t hang_next_look(void);
/* Returns the report of a deadlock that is to end the job, else NULL. The caller frees it. */
char *hang_look(const struct job *job);
/* Asks what the ranks wait for, and gives them a moment to answer. Returns lines that each follow a
 * newline, of which there are none if no rank is blocked. The caller frees them. */
char *hang_survey(const struct job *job);
/* For a job that another launcher will end after `timeout` seconds: has the ranks speak shortly before. */
void hang_set_deadline(double timeout);

/* report.c: such lines, for the answers to `question`. They end with the causes of a deadlock. */
char *report_waits(const struct opal_hang_answer *answers, int size, uint32_t question);
