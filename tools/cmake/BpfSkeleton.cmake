# Compiles BPF sources, links them into one object and embeds that in a skeleton header.

find_program(BPF_CLANG NAMES clang clang-19 clang-18 clang-16 clang-14 REQUIRED)
find_program(BPF_STRIP NAMES llvm-strip llvm-strip-19 llvm-strip-18 llvm-strip-16 llvm-strip-14 REQUIRED)
include(Bpftool)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(architecture_flags -D__TARGET_ARCH_x86 -isystem ${PROJECT_SOURCE_DIR}/vmlinux/x86_64)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(architecture_flags -D__TARGET_ARCH_arm64 -isystem ${PROJECT_SOURCE_DIR}/vmlinux/arm64)
else()
  message(FATAL_ERROR "vmlinux/ has no header for ${CMAKE_SYSTEM_PROCESSOR}")
endif()
set(BPF_FLAGS -target bpf -mcpu=v3 -O2 -g -std=gnu11 -Wall -Wextra ${architecture_flags}
  -I${PROJECT_SOURCE_DIR}/bpf -I${PROJECT_SOURCE_DIR}/include -idirafter ${CMAKE_SYSROOT}/usr/include)
if(DNSTRACE_WERROR)
  list(APPEND BPF_FLAGS -Werror)
endif()
# tools/lint gives clang-tidy the same flags.
list(JOIN BPF_FLAGS "\n" flag_lines)
file(WRITE ${PROJECT_BINARY_DIR}/bpf-flags.txt "${flag_lines}\n")

function(compile_bpf source typed objects_var)
  get_filename_component(stem ${source} NAME_WE)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.${typed}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${BPF_CLANG} ${BPF_FLAGS} -DTYPED=${typed} -MD -MF ${object}.d
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    COMMAND ${BPF_STRIP} -g ${object}
    DEPENDS ${source} DEPFILE ${object}.d VERBATIM)
  set(${objects_var} ${${objects_var}} ${object} PARENT_SCOPE)
endfunction()

# Makes the interface library NAME, which provides NAME.skel.h. PROBES are compiled in both of the forms
# that bpf/lib/hook.h describes.
function(add_bpf_skeleton name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PROBES" ${ARGN})
  set(objects)
  foreach(source ${ARG_SOURCES} ${ARG_PROBES})
    compile_bpf(${source} 0 objects)
  endforeach()
  foreach(source ${ARG_PROBES})
    compile_bpf(${source} 1 objects)
  endforeach()

  set(linked ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${name}.skel.h)
  add_custom_command(OUTPUT ${header}
    COMMAND ${BPFTOOL} gen object ${linked} ${objects}
    COMMAND ${BPFTOOL} gen skeleton ${linked} name ${name} > ${header}.new
    COMMAND ${CMAKE_COMMAND} -E rename ${header}.new ${header}
    DEPENDS ${objects})
  add_custom_target(${name}_header DEPENDS ${header})
  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_header)
  target_include_directories(${name} SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
