# Sets BPFTOOL to a bpftool that runs, and links it as bin/bpftool in the build folder for the tests.
#
# Ubuntu's /usr/sbin/bpftool is a wrapper that fails unless the running kernel's own tools are installed. Any kernel's will do.

function(find_working_bpftool)
  string(REPLACE ":" ";" folders "$ENV{PATH}:/usr/sbin:/sbin")
  file(GLOB ubuntu_folders /usr/lib/linux-tools/* /usr/lib/linux-tools-* /usr/lib/linux-*-tools-*)
  foreach(folder ${folders} ${ubuntu_folders})
    execute_process(COMMAND ${folder}/bpftool version RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    if(status STREQUAL "0")
      file(REAL_PATH ${folder}/bpftool program)
      set(BPFTOOL ${program} CACHE FILEPATH "bpftool" FORCE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "No bpftool here runs. Install bpftool, or on Ubuntu linux-tools-generic, or set BPFTOOL.")
endfunction()

if(NOT EXISTS "${BPFTOOL}")
  find_working_bpftool()
endif()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(CREATE_LINK ${BPFTOOL} ${PROJECT_BINARY_DIR}/bin/bpftool SYMBOLIC)
