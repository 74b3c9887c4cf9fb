# Run by every build, with SOURCE, VERSION and HEADER. The header is touched only when the commit has changed.

# `git archive` fills this in.
set(commit "$Format:%H$")
if(commit MATCHES Format)
  set(commit "")
endif()
string(SUBSTRING "${commit}" 0 12 commit)
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} describe --always --exclude=* --abbrev=12 --dirty=-modified
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(commit STREQUAL "")
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${HEADER} CONTENT "#define DNSTRACE_VERSION \"${VERSION}\"\n#define DNSTRACE_COMMIT \"${commit}\"\n")
