include(BpfSkeleton)

add_bpf_skeleton(dnstrace_bpf
  SOURCES state.bpf.c flows.bpf.c parse.bpf.c payload.bpf.c tc.bpf.c
  PROBES probes/device.bpf.c probes/ip.bpf.c probes/netfilter.bpf.c probes/socket.bpf.c)
