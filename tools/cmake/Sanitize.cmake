# The build of tools/sanitize. It takes far longer than the tests that it is for, so it is tuned for compile time.

set(CMAKE_CXX_FLAGS_RELEASE "-O0 -gline-tables-only -D_GLIBCXX_ASSERTIONS")
add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
# The stack's depth varies with its random address, and libFuzzer would take that for new coverage.
add_compile_options(-fno-sanitize-coverage=stack-depth)
# clang 19 warns of a call inside libstdc++ 12's own stable_sort.
add_compile_options(-Wno-deprecated-declarations)
add_link_options(-fsanitize=address,undefined,fuzzer-no-link)
