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
compile_bpf(lab/bpf/strangers.bpf.c 0 lab_objects)

# What a lab VM runs.
add_custom_target(lab_programs ALL DEPENDS dnstrace round_trips ${lab_objects})
