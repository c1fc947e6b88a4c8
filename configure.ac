AC_INIT([Tern], [0.1.0], [], [tern])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_SRCDIR([ompi/include/mpi.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
LT_INIT([disable-static pic-only])

# Lets a prefetch ask for a line to write. Processors that lack the instruction ignore it.
AS_CASE([$host_cpu], [x86_64], [AC_SUBST([ARCH_CFLAGS], [-mprfchw])])

AC_SEARCH_LIBS([dlopen], [dl])
PKG_CHECK_MODULES([PMIX], [pmix >= 4.1])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1])
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check="no (the unit tests need it)"])

AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT

cat <<SUMMARY

Tern $PACKAGE_VERSION
  Prefix      $prefix
  Compiler    $CC $CFLAGS
  PMIx        $($PKG_CONFIG --modversion pmix)
  hwloc       $($PKG_CONFIG --modversion hwloc)
  Check       $have_check
  Transports  self sm tcp

SUMMARY
