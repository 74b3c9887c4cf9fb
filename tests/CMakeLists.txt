find_package(GTest REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE dnstrace_app GTest::gmock GTest::gtest_main nlohmann_json::nlohmann_json)
# Optimising the tests would only slow the build.
target_compile_options(unit_tests PRIVATE -O0)
add_test(NAME unit COMMAND unit_tests)

add_executable(round_trips bench/round_trips.cpp)
target_link_libraries(round_trips PRIVATE dnstrace_kernel)

include(BpfSkeleton)
compile_bpf(lab/bpf/mizar.bpf.c 0 lab_objects)
compile_bpf(lab/bpf/tc_plane.bpf.c 0 lab_objects)
compile_bpf(lab/bpf/third_party.bpf.c 0 lab_objects)

# What a lab VM runs.
add_custom_target(lab_programs ALL DEPENDS dnstrace round_trips ${lab_objects})

add_executable(make_recording bench/make_recording.cpp)
target_link_libraries(make_recording PRIVATE dnstrace_recording)

add_executable(print_drop_table drop_table/print_drop_table.cpp)
target_link_libraries(print_drop_table PRIVATE dnstrace_capture)

# The examples see only what is installed.
set(installed ${PROJECT_BINARY_DIR}/installed)
set(example ${PROJECT_BINARY_DIR}/example)
set(build_examples "")
foreach(name embed gtest)
  list(APPEND build_examples
    COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/examples/${name} -B ${example}/${name}-build -G ${CMAKE_GENERATOR}
            --log-level=WARNING -DCMAKE_PREFIX_PATH=${installed} -DCMAKE_RUNTIME_OUTPUT_DIRECTORY=${example}
            "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror" > /dev/null
    COMMAND ${CMAKE_COMMAND} --build ${example}/${name}-build --clean-first > /dev/null)
endforeach()
add_custom_command(OUTPUT ${example}/embed ${example}/plugin_test
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${installed} > /dev/null
  ${build_examples}
  DEPENDS dnstrace dnstrace_shared shell_help ${PROJECT_SOURCE_DIR}/examples/embed/embed.cpp
          ${PROJECT_SOURCE_DIR}/examples/gtest/plugin_test.cpp)
add_custom_target(example DEPENDS ${example}/embed)
# As a program that was built against the first release meets today's library.
add_executable(embed_of_release ${PROJECT_SOURCE_DIR}/examples/embed/embed.cpp)
target_include_directories(embed_of_release PRIVATE packages/release-0.1)
target_link_libraries(embed_of_release PRIVATE $<TARGET_FILE:dnstrace_shared>)
set_target_properties(embed_of_release PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:dnstrace_shared>)
add_dependencies(embed_of_release dnstrace_shared)
add_dependencies(lab_programs example embed_of_release)

# An ordinary build only compiles these, since libFuzzer brings their main().
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzz_targets OBJECT ${fuzz_sources})
target_link_libraries(fuzz_targets PUBLIC dnstrace_app ZLIB::ZLIB)
if(DNSTRACE_SANITIZE)
  target_compile_options(unit_tests PRIVATE -fno-sanitize=fuzzer-no-link)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
