#!/bin/bash
# configure refuses a PMIx that lacks functions which Tern calls, such as Ubuntu 22.04's.
source "$TERN_SOURCE/test/support/check.sh"

printf 'Name: pmix\nDescription: a stand-in\nVersion: 4.1.2\n' >pmix.pc
check_fails 'pmix >= 4.2' env PKG_CONFIG_PATH="$PWD" "$TERN_SOURCE/configure" --quiet
