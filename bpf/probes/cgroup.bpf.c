// A BPF program on a client's cgroup may change the address that the client gives its socket, or refuse it.
// These hooks are attached only once such a program is loaded.
#include "lib/sockets.h"

// Returns whether it is a DNS server's.
static __always_inline bool read_name(const void* name, struct dt_headers* headers) {
  const __u16 family = PEEK(__u16, name, 0);
  headers->dst_port = PEEK(__be16, name, 2);
  if ((family != FAMILY_IPV4 && family != FAMILY_IPV6) || !(use_of_port(headers->dst_port) & DT_PORT_DNS))
    return false;
  if (family == FAMILY_IPV4) {
    headers->dst.v4 = PEEK(__u32, name, 4);
    return true;
  }
  bpf_probe_read_kernel(&headers->dst, sizeof(headers->dst), (const char*)name + 8);
  if (is_mapped_ipv4(&headers->dst)) {
    headers->dst = (union dt_address){.words = {headers->dst.words[1] >> 32, 0}};
  } else {
    headers->flags = DT_IPV6;
  }
  return true;
}

// Which call this is for is in an argument that kernels place and number differently. Of those on a socket
// that is not connected, only the latest before a packet counts, and that is its send or its connect.
ON_ENTRY(__cgroup_bpf_run_filter_sock_addr) {
  const struct sock* sk = ARG(1);
  const void* name = ARG(2);
  if (!control.live || !name || FETCH(sk, __sk_common.skc_state) == TCP_ESTABLISHED) return 0;
  struct dt_socket_record record = {.role = DT_ROLE_DNS, .headers.protocol = READ(sk, sk_protocol)};
  read_socket_ports(sk, &record.headers);
  if (!read_name(name, &record.headers)) return 0;
  read_process(&record.process);
  report_socket(sk, &record, DT_SOCKET_AIM);
  return 0;
}

static __always_inline void after_datagram_connect(const struct call* call, int result) {
  const struct socket* socket = call->args[0];
  const struct sock* sk = READ(socket, sk);
  if (!control.live || !sk) return;
  struct dt_socket_record record = {.role = DT_ROLE_DNS, .headers.protocol = IPPROTO_UDP, .error = -result};
  struct dt_headers* headers = &record.headers;
  read_socket_ports(sk, headers);
  // A socket gets its port after the program has run, and before routing can fail it.
  const bool refused =
      result == -ERROR_NOT_PERMITTED || (result == -ERROR_HOST_UNREACHABLE && !headers->src_port);
  if (refused ? !read_name(call->args[1], headers)
              : result || !(use_of_port(headers->dst_port) & DT_PORT_DNS))
    return;
  if (!refused && control.standing_by) return;
  if (!refused) read_socket_addresses(sk, headers, is_connected_over_ipv6(sk));
  read_process(&record.process);
  report_socket(sk, &record, refused ? DT_SOCKET_CONNECT_REFUSED : DT_SOCKET_CONNECT);
}

ON_RETURN(inet_dgram_connect, 4, always, after_datagram_connect)

// All that these do is to run the programs.
static __always_inline void after_stream_connect(const struct call* call, int result) {
  // Any other error is for an address that is too short.
  if (!result || result == -ERROR_INVALID || !control.live) return;
  struct dt_socket_record record = {.role = DT_ROLE_DNS, .headers.protocol = IPPROTO_TCP, .error = -result};
  if (!read_name(call->args[1], &record.headers)) return;
  read_process(&record.process);
  report_socket(call->args[0], &record, DT_SOCKET_CONNECT_REFUSED);
}

ON_RETURN(tcp_v4_pre_connect, 3, always, after_stream_connect)
ON_RETURN(tcp_v6_pre_connect, 3, always, after_stream_connect)
