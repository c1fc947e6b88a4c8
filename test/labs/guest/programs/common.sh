# shellcheck shell=bash
# What the guest's scripts share.
source "$TERN_SOURCE/test/support/check.sh"
export TERN_MCA_btl=self,verbs
export cases=$TERN_TEST_PROGRAMS/cases.test
