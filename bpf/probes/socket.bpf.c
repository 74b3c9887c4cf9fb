// TCP clients connect and close, and socket calls fail before a packet exists.
#include "lib/sockets.h"

// Generous: user space decides which of these processes' connections are probes.
static __always_inline bool may_be_kubelet(const struct dt_process* process) {
  const char* name = process->name;
  return name[0] == 'k' && ((name[1] == 'u' && name[2] == 'b' && name[3] == 'e' && name[4] == 'l') ||
                            (name[1] == '3' && name[2] == 's'));
}

// These are known by name, since they connect to the API server before they serve anything.
static __always_inline bool has_dns_servers_name(const struct dt_process* process) {
  __u64 start = 0;
  __builtin_memcpy(&start, process->name, sizeof(start));
  // "coredns", "kube-dns" and "node-cac"
  return start == bpf_cpu_to_be64(0x636f7265646e7300) || start == bpf_cpu_to_be64(0x6b7562652d646e73) ||
         start == bpf_cpu_to_be64(0x6e6f64652d636163);
}

static __always_inline bool is_in_dns_pod(const struct sock* sk) {
  const __u32 netns = netns_of_socket(sk);
  return control.dns_pods[bounded(netns, DT_DNS_POD_SLOTS)] == netns;
}

// The role of what a process sends to an address. A kubelet's TCP probe may be aimed at a DNS port.
static __always_inline __u8 role_of_call(const struct sock* sk, const struct dt_socket_record* record) {
  const struct dt_headers* headers = &record->headers;
  const bool to_dns = use_of_port(headers->dst_port) & DT_PORT_DNS;
  if (headers->protocol != IPPROTO_TCP) {
    return role_of_ports(headers->src_port, headers->dst_port, headers->protocol);
  }
  if (is_probe_destination(headers)) return DT_ROLE_PROBE;
  if (may_be_kubelet(&record->process)) return to_dns ? DT_ROLE_PROBE | DT_ROLE_DNS : DT_ROLE_PROBE;
  if (to_dns) return DT_ROLE_DNS;
  return has_dns_servers_name(&record->process) || is_in_dns_pod(sk) ? DT_ROLE_HANDSHAKE : 0;
}

ON_ENTRY(tcp_connect) {
  const struct sock* sk = ARG(1);
  if (!control.live) return 0;
  struct dt_socket_record record = {.headers.protocol = IPPROTO_TCP};
  read_socket_ports(sk, &record.headers);
  read_socket_addresses(sk, &record.headers, is_connected_over_ipv6(sk));
  read_process(&record.process);
  record.role = role_of_call(sk, &record);
  if (!record.role) return 0;
  const struct task_struct* task = (void*)bpf_get_current_task();
  if (record.role & DT_ROLE_DNS) record.parent_pid = BPF_CORE_READ(task, real_parent, tgid);
  learn_flow(record.headers.src_port, record.headers.dst_port, IPPROTO_TCP, record.role);
  report_socket(sk, &record, DT_SOCKET_CONNECT);
  return 0;
}

ON_ENTRY(tcp_close) {
  const struct sock* sk = ARG(1);
  if (!control.live) return 0;
  struct dt_socket_record record = {.headers.protocol = IPPROTO_TCP};
  read_socket_ports(sk, &record.headers);
  record.role = role_of_ports(record.headers.src_port, record.headers.dst_port, IPPROTO_TCP);
  if (!record.role || (record.role & DT_ROLE_REPLY)) return 0;
  read_socket_addresses(sk, &record.headers, is_connected_over_ipv6(sk));
  report_socket(sk, &record, DT_SOCKET_CLOSE);
  return 0;
}

static __always_inline bool is_routing_error(int result) {
  return result < 0 && (result == -ERROR_NETWORK_UNREACHABLE || result == -ERROR_HOST_UNREACHABLE ||
                        result == -ERROR_INVALID || result == -ERROR_ACCESS || result == -ERROR_NO_ADDRESS ||
                        result == -ERROR_NETWORK_DOWN);
}

// `name` is the sockaddr that the call was given, or null for a send on a connected socket.
static __always_inline void report_failure(const struct sock* sk, const void* name, int result, bool ipv6,
                                           __u8 protocol, enum dt_socket_action action) {
  struct dt_socket_record record = {.headers.protocol = protocol, .error = -result};
  struct dt_headers* headers = &record.headers;
  read_socket_ports(sk, headers);
  read_socket_addresses(sk, headers, ipv6);
  if (name) {
    if (PEEK(__u16, name, 0) != (ipv6 ? FAMILY_IPV6 : FAMILY_IPV4)) return;
    headers->dst_port = PEEK(__be16, name, 2);
    bpf_probe_read_kernel(&headers->dst, ipv6 ? 16 : 4, (const char*)name + (ipv6 ? 8 : 4));
  }
  // The IPv6 functions hand a mapped address to the IPv4 ones, which report it.
  if (ipv6 && is_mapped_ipv4(&headers->dst)) return;
  read_process(&record.process);
  record.role = role_of_call(sk, &record);
  if (record.role) report_socket(sk, &record, action);
}

// Not inlined, so that a send that succeeds does not pay for its registers.
static __noinline int on_failed_send(const struct sock* sk, const struct msghdr* message, int result,
                                     bool ipv6) {
  if (!(is_routing_error(result) || result == -ERROR_NOT_PERMITTED) || !control.live) return 0;
  report_failure(sk, BPF_CORE_READ(message, msg_name), result, ipv6, IPPROTO_UDP, DT_SOCKET_SEND_FAILED);
  return 0;
}

static __always_inline void after_send(const struct call* call, int result, bool ipv6) {
  if (result < 0) on_failed_send(call->args[0], call->args[1], result, ipv6);
}

static __always_inline void after_connect(const struct call* call, int result, bool ipv6, __u8 protocol) {
  if (!is_routing_error(result) || !control.live) return;
  report_failure(call->args[0], call->args[1], result, ipv6, protocol, DT_SOCKET_CONNECT_FAILED);
}

#define AFTER_SEND4(call, result) after_send(call, result, false)
#define AFTER_SEND6(call, result) after_send(call, result, true)
#define AFTER_UDP_CONNECT4(call, result) after_connect(call, result, false, IPPROTO_UDP)
#define AFTER_UDP_CONNECT6(call, result) after_connect(call, result, true, IPPROTO_UDP)
#define AFTER_TCP_CONNECT4(call, result) after_connect(call, result, false, IPPROTO_TCP)
#define AFTER_TCP_CONNECT6(call, result) after_connect(call, result, true, IPPROTO_TCP)

ON_RETURN(udp_sendmsg, 3, always, AFTER_SEND4)
ON_RETURN(udpv6_sendmsg, 3, always, AFTER_SEND6)
ON_RETURN(__ip4_datagram_connect, 3, always, AFTER_UDP_CONNECT4)
ON_RETURN(__ip6_datagram_connect, 3, always, AFTER_UDP_CONNECT6)
ON_RETURN(tcp_v4_connect, 3, always, AFTER_TCP_CONNECT4)
ON_RETURN(tcp_v6_connect, 3, always, AFTER_TCP_CONNECT6)
