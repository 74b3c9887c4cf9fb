include(BpfSkeleton)

add_bpf_skeleton(dnstrace_bpf
  SOURCES state.bpf.c flows.bpf.c layers.bpf.c tracking.bpf.c payload.bpf.c rules.bpf.c tc.bpf.c chosen.bpf.c
  PROBES probes/conntrack.bpf.c probes/device.bpf.c probes/headroom.bpf.c probes/ip.bpf.c probes/netfilter.bpf.c
    probes/socket.bpf.c probes/xdp.bpf.c)
