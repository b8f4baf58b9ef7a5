include $(srcdir)/autotools/sources.am

AM_CPPFLAGS = -I$(srcdir) -D_GNU_SOURCE -DCONFIG_FOLDER='"$(pkgconfdir)"' $(DEPS_CFLAGS)
AM_CFLAGS = -std=c11 -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wvla -fstack-protector-strong $(EXTRA_CFLAGS)
LDADD = libgputide.a $(DEPS_LIBS) -lm

ARFLAGS = cr
noinst_LIBRARIES = libgputide.a
libgputide_a_SOURCES = $(product_sources)

bin_PROGRAMS = gputide
gputide_SOURCES = agent/main.c

if HAVE_CUNIT
check_PROGRAMS = unit-tests
unit_tests_SOURCES = $(unit_test_sources)
unit_tests_LDADD = $(LDADD) $(CUNIT_LIBS)
TESTS = unit-tests
endif
AM_TESTS_ENVIRONMENT = export GPUTIDE_SRCDIR='$(abs_srcdir)';

EXTRA_PROGRAMS = $(tool_programs)
bench_allocate_SOURCES += tests/unit/policy/crowd.c
bench_simulate_SOURCES += tests/scenarios/rig/host.c $(world_sources)
CLEANFILES = $(tool_programs)
EXTRA_DIST = $(other_files)

# A folder changes when a file is added to it or removed.
$(srcdir)/autotools/sources.am: $(source_folders:%=$(srcdir)/%)
	@cd $(srcdir) && autotools/list-sources
$(source_folders:%=$(srcdir)/%):

pkgconfdir = $(sysconfdir)/gputide
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
completiondir = $(datadir)/bash-completion/completions
monitoringdir = $(pkgdatadir)/monitoring
recipesdir = $(pkgdatadir)/recipes

man_MANS = gputide.8 gputide.conf.5
systemdunit_DATA = gputide.service
doc_DATA = $(manual_pages)
pkgdata_DATA = conf/gputide.conf
monitoring_DATA = $(monitoring_files)
recipes_DATA = $(recipe_files)
CLEANFILES += $(man_MANS) $(systemdunit_DATA)

fill_in = sed -e 's|@bindir[@]|$(bindir)|g' -e 's|@pkgconfdir[@]|$(pkgconfdir)|g' \
	-e 's|@pkgdatadir[@]|$(pkgdatadir)|g' -e 's|@docdir[@]|$(docdir)|g' \
	-e 's|@VERSION[@]|$(VERSION)|g'
gputide.service: conf/gputide.service.in Makefile
	$(AM_V_GEN)$(fill_in) $< >$@
gputide.8: docs/man/gputide.8.in Makefile
	$(AM_V_GEN)$(fill_in) $< >$@
gputide.conf.5: docs/man/gputide.conf.5.in Makefile
	$(AM_V_GEN)$(fill_in) $< >$@

# These hold the configuration's path, which a new ./configure may have changed.
agent/cli/commands.$(OBJEXT) agent/cli/demo.$(OBJEXT): config.status

# The assembler reads these, so the compiler does not list them.
agent/api/page_files.$(OBJEXT): $(page_files)

installed_config = $(DESTDIR)$(pkgconfdir)/gputide.conf

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(pkgconfdir)' '$(DESTDIR)$(sysusersdir)' '$(DESTDIR)$(completiondir)'
	test -d '$(DESTDIR)$(pkgconfdir)/secrets' || mkdir -m 700 '$(DESTDIR)$(pkgconfdir)/secrets'
	test -e '$(installed_config)' || test -L '$(installed_config)' || \
		$(INSTALL_DATA) $(srcdir)/conf/gputide.conf '$(installed_config)'
	$(INSTALL_DATA) $(srcdir)/conf/gputide.sysusers '$(DESTDIR)$(sysusersdir)/gputide.conf'
	$(INSTALL_DATA) $(srcdir)/conf/gputide.bash '$(DESTDIR)$(completiondir)/gputide'

# An edited configuration stays.
uninstall-local:
	! cmp -s $(srcdir)/conf/gputide.conf '$(installed_config)' || rm '$(installed_config)'
	rm -f '$(DESTDIR)$(sysusersdir)/gputide.conf' '$(DESTDIR)$(completiondir)/gputide'

installcheck-local:
	MAKE='$(MAKE)' $(srcdir)/tests/check-install '$(bindir)' '$(pkgconfdir)' '$(systemdunitdir)'
