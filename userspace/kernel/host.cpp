#include "kernel/host.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>

#include "base/file.h"

namespace dnstrace {
namespace {

utsname system_names() {
  utsname names{};
  uname(&names);
  return names;
}

bool has_capability(unsigned capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return false;
  return (sets[capability / 32].effective >> capability % 32 & 1) != 0;
}

}  // namespace

std::string host_name() {
  return system_names().nodename;
}

std::string kernel_release() {
  return system_names().release;
}

std::string boot_id() {
  const auto text = read_file("/proc/sys/kernel/random/boot_id");
  return text ? text->substr(0, text->find('\n')) : "";
}

bool may_load_tracing_programs() {
  return has_capability(CAP_SYS_ADMIN) || (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

bool in_first_pid_namespace() {
  constexpr ino_t kFirst = 0xeffffffc;
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == kFirst;
}

bool may_enter_namespaces() {
  return has_capability(CAP_SYS_ADMIN) && has_capability(CAP_SYS_PTRACE) && has_capability(CAP_NET_ADMIN);
}

}  // namespace dnstrace
