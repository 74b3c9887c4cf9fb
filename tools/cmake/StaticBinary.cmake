# Links the objects of the ordinary build once more, with no shared library. tools/lib/static.sh builds it.
# The linker warns that c-ares and libevent can look up names and services; dnstrace asks neither to.

add_executable(dnstrace_static EXCLUDE_FROM_ALL app/main.cpp static_fmt.cpp ${all_objects})
target_include_directories(dnstrace_static PRIVATE $<TARGET_PROPERTY:dnstrace_app,INCLUDE_DIRECTORIES>)
target_link_directories(dnstrace_static PRIVATE ${PROJECT_BINARY_DIR}/static)
target_link_options(dnstrace_static PRIVATE -static-pie -s LINKER:--gc-sections LINKER:-z,relro,-z,now)
foreach(library LIBBPF LIBMNL CARES LIBEVENT NCURSES YAML PUGIXML)
  target_link_libraries(dnstrace_static PRIVATE ${${library}_STATIC_LIBRARIES})
endforeach()
# A static PIE that has a run path crashes as it starts.
set_target_properties(dnstrace_static PROPERTIES SKIP_BUILD_RPATH ON UNITY_BUILD OFF
  OUTPUT_NAME dnstrace-static RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
