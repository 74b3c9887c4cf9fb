// Asks the kernel about one symbol. It is an object of its own, since the hooks need its answers to load.
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { NAME_SIZE = 256 };

// Each program reads one of the two, and sets the other.
char name[NAME_SIZE];
__u64 address;

SEC("syscall")
int find_address(void) {
  name[NAME_SIZE - 1] = 0;
  return (int)bpf_kallsyms_lookup_name(name, sizeof(name), 0, &address);
}

SEC("syscall")
int find_name(void) {
  static const char format[] = "%ps";
  return (int)bpf_snprintf(name, sizeof(name), format, &address, sizeof(address));
}
