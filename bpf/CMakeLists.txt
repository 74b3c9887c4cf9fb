include(BpfSkeleton)

file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.bpf.c)
file(GLOB probes RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS probes/*.bpf.c)
add_bpf_skeleton(dnstrace_bpf SOURCES ${sources} PROBES ${probes})
add_bpf_skeleton(dnstrace_symbols SOURCES symbols/lookup.bpf.c)
