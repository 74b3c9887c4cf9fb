cmake_minimum_required(VERSION 3.22)
project(plugin_test LANGUAGES CXX)

find_package(dnstrace 0.1 REQUIRED)
find_package(GTest REQUIRED)
add_executable(plugin_test plugin_test.cpp)
target_link_libraries(plugin_test PRIVATE dnstrace::dnstrace GTest::gtest)
