# One library for each folder. A folder may include only from the folders that it names in USES;
# tools/lint holds the sources to that.
function(add_folder name)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main.cpp$")
  list(TRANSFORM ARG_USES PREPEND dnstrace_)
  add_library(dnstrace_${name} STATIC ${sources})
  target_include_directories(dnstrace_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(dnstrace_${name} PUBLIC ${ARG_USES} fmt::fmt PRIVATE ${ARG_LIBRARIES})
  set(all_objects ${all_objects} $<TARGET_OBJECTS:dnstrace_${name}> PARENT_SCOPE)
endfunction()

# Writes NAMESPACE.cpp, whose listed_NAMESPACE() calls one function for each source file in FOLDER/NAMESPACE. That
# function has the file's name, and returns TYPE.
function(list_files_of folder namespace type header)
  file(GLOB names RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/${namespace} CONFIGURE_DEPENDS ${folder}/${namespace}/*.cpp)
  list(TRANSFORM names REPLACE "\\.cpp$" "")
  set(declarations "")
  set(calls "")
  foreach(name ${names})
    string(APPEND declarations "${type} ${name}();\n")
    string(APPEND calls "  all.push_back(${namespace}::${name}());\n")
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/tools/cmake/FileList.cpp.in ${namespace}.cpp @ONLY)
  target_sources(dnstrace_${folder} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${namespace}.cpp)
endfunction()

add_folder(base LIBRARIES spdlog::spdlog_header_only)
add_folder(model USES base)
add_folder(kernel USES base LIBRARIES PkgConfig::LIBBPF PkgConfig::LIBMNL)
add_folder(capture USES base model kernel LIBRARIES dnstrace_bpf dnstrace_symbols PkgConfig::LIBBPF)
add_folder(dataplane USES base model)
add_folder(node USES base model kernel dataplane LIBRARIES nlohmann_json::nlohmann_json PkgConfig::YAML)
add_folder(annotate USES base model)
add_folder(correlate USES base model)
add_folder(diagnose USES base model correlate dataplane)
add_folder(relate USES base model diagnose)
add_folder(output USES base model LIBRARIES nlohmann_json::nlohmann_json PkgConfig::PUGIXML Threads::Threads)
add_folder(recording USES base model LIBRARIES ZLIB::ZLIB Threads::Threads)
add_folder(replay USES base model relate recording)
add_folder(metrics USES base model LIBRARIES PkgConfig::LIBEVENT)
add_folder(session USES base model kernel capture dataplane node annotate correlate diagnose relate recording metrics)
add_folder(check USES base model kernel dataplane node diagnose relate session LIBRARIES PkgConfig::CARES)
add_folder(top USES base model output LIBRARIES PkgConfig::NCURSES)
add_folder(options USES base model kernel capture diagnose metrics LIBRARIES nlohmann_json::nlohmann_json)
add_folder(api USES base model dataplane output recording replay session check options)
add_folder(app USES base model kernel capture dataplane node diagnose output recording replay check session top options api LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json)

# GCC 13 wrongly sees a copy out of bounds in fmt 9's own code, of which these hold a copy.
set_source_files_properties(base/log.cpp static_fmt.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds;-Wno-stringop-overflow>")
target_compile_definitions(dnstrace_recording PRIVATE ZLIB_CONST)
list_files_of(diagnose causes Cause diagnose/cause.h)
list_files_of(dataplane plugins std::unique_ptr<Plugin> dataplane/plugin.h)

set(version_header ${CMAKE_CURRENT_BINARY_DIR}/dnstrace_version.h)
add_custom_target(dnstrace_version BYPRODUCTS ${version_header}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION} -DHEADER=${version_header}
          -P ${PROJECT_SOURCE_DIR}/tools/cmake/WriteVersion.cmake COMMENT "Reading the commit")
add_dependencies(dnstrace_base dnstrace_version)
set_source_files_properties(base/version.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

add_executable(dnstrace app/main.cpp)
target_link_libraries(dnstrace PRIVATE dnstrace_app)
set_target_properties(dnstrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS dnstrace)
include(StaticBinary)
if(NOT CMAKE_CROSSCOMPILING AND NOT DNSTRACE_SANITIZE)
  include(ShellHelp)
endif()

# The command links the same code statically, so that it is one file.
add_library(dnstrace_shared SHARED $<TARGET_OBJECTS:dnstrace_api>)
target_link_libraries(dnstrace_shared PRIVATE dnstrace_api)
set_target_properties(dnstrace_shared PROPERTIES
  OUTPUT_NAME dnstrace EXPORT_NAME dnstrace VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(dnstrace_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(dnstrace_shared INTERFACE cxx_std_17)
target_link_options(dnstrace_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
write_basic_package_version_file(dnstraceConfigVersion.cmake COMPATIBILITY SameMajorVersion)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dnstrace)
install(TARGETS dnstrace_shared EXPORT dnstraceConfig)
install(EXPORT dnstraceConfig NAMESPACE dnstrace:: DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dnstraceConfigVersion.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/include/dnstrace/trace.h ${PROJECT_SOURCE_DIR}/include/dnstrace/results.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dnstrace)
