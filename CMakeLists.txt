cmake_minimum_required(VERSION 3.22)
project(dnstrace VERSION 0.1.0 LANGUAGES CXX)

option(DNSTRACE_WERROR "Treat warnings as errors" OFF)
option(DNSTRACE_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE -O2)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/tools/cmake)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
  $<$<BOOL:${DNSTRACE_WERROR}>:-Werror>)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET libbpf>=1.1 libelf zlib)
pkg_check_modules(LIBMNL REQUIRED IMPORTED_TARGET libmnl)

add_subdirectory(bpf)
add_subdirectory(userspace)
if(DNSTRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
