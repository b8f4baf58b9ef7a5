AC_PREREQ([2.69])
AC_INIT([gputide], [0.1.0])
AC_CONFIG_SRCDIR([agent/main.c])
AC_CONFIG_AUX_DIR([autotools/aux])
m4_syscmd([autotools/list-sources])
AM_INIT_AUTOMAKE([foreign subdir-objects no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB

PKG_CHECK_MODULES([DEPS], [libcurl >= 7.88 libcrypto >= 3.0 jansson >= 2.14 libconfig >= 1.5
                           libevent >= 2.1 sqlite3 >= 3.40 yaml-0.1 expat
                           libmicrohttpd >= 0.9.75 gnutls >= 3.6 zlib])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing; run autotools/setup])])
AC_SEARCH_LIBS([pthread_create], [pthread])

PKG_CHECK_MODULES([CUNIT], [cunit], [have_cunit=yes], [have_cunit=no])
AM_CONDITIONAL([HAVE_CUNIT], [test "$have_cunit" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [EXTRA_CFLAGS="$EXTRA_CFLAGS -Werror"])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [EXTRA_CFLAGS="$EXTRA_CFLAGS -fsanitize=address,undefined,float-cast-overflow"
       EXTRA_CFLAGS="$EXTRA_CFLAGS -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([EXTRA_CFLAGS])

# A system-wide installation reads /etc/gputide, not /usr/local/etc/gputide.
AS_IF([test "$sysconfdir" = '${prefix}/etc'],
      [sysconfdir='$(if $(filter /usr /usr/local,$(prefix)),,$(prefix))/etc'])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
