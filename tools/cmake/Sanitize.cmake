# The build of tools/sanitize. It takes far longer than the tests that it is for, so it is tuned for compile time.

set(CMAKE_CXX_FLAGS_RELEASE "-O0 -gline-tables-only -D_GLIBCXX_ASSERTIONS")
# A precompiled header fits only sources that agree with it about -pthread.
add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -pthread)
# The stack's depth varies with its random address, and libFuzzer would take that for new coverage.
add_compile_options(-fno-sanitize-coverage=stack-depth)
# clang 19 warns of a call inside libstdc++ 12's own stable_sort.
add_compile_options(-Wno-deprecated-declarations)
add_link_options(-fsanitize=address,undefined,fuzzer-no-link)

set(common_headers <algorithm> <chrono> <deque> <filesystem> <functional> <list> <map> <memory> <optional> <set> <span>
  <string> <thread> <unordered_map> <variant> <vector> <fmt/format.h>)

# No unit test or fuzz target reaches these. If one comes to, the linker says so; then take it off the list.
set(unreached_sources
  app/check app/child app/doctor app/pods app/report app/results app/stop_signals app/trace
  check/client check/plan check/sources check/verdicts analysis/untraced output/check_text)

function(leave_out_unreached_code)
  list(TRANSFORM unreached_sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/userspace/\\0.cpp")
  set_source_files_properties(${unreached_sources} DIRECTORY userspace PROPERTIES HEADER_FILE_ONLY ON)
endfunction()

# Parses the standard library once for all the folders' libraries, and GoogleTest once for all the tests.
function(precompile_headers)
  target_precompile_headers(dnstrace_base PRIVATE ${common_headers})
  get_directory_property(targets DIRECTORY userspace BUILDSYSTEM_TARGETS)
  foreach(target ${targets} fuzz_targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "STATIC|OBJECT" AND NOT target STREQUAL dnstrace_base)
      target_precompile_headers(${target} REUSE_FROM dnstrace_base)
    endif()
  endforeach()
  target_compile_options(unit_tests PRIVATE -fno-sanitize=fuzzer-no-link)
  target_precompile_headers(unit_tests PRIVATE ${common_headers} <gmock/gmock.h>)
endfunction()
