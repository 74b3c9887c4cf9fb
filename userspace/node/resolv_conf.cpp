#include "node/resolv_conf.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace dnstrace {

std::vector<Address> parse_nameservers(std::string_view resolv_conf) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (resolv_conf.starts_with(kByteOrderMark)) resolv_conf.remove_prefix(kByteOrderMark.size());
  std::vector<Address> servers;
  for (const std::string_view line : split(resolv_conf, "\r\n")) {
    const auto words = split(line.substr(0, line.find_first_of("#;")), " \t");
    if (words.size() < 2 || words[0] != "nameserver") continue;
    if (const auto address = Address::parse(words[1].substr(0, words[1].find('%'))))
      servers.push_back(*address);
  }
  return servers;
}

std::vector<Address> read_nameservers(const std::string& root) {
  constexpr size_t kLargest = 65536;
  const auto folder = open_file(root, O_PATH | O_DIRECTORY);
  if (!folder) return {};
  // O_PATH opens neither a device nor a FIFO.
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  const UniqueFd place(
      static_cast<int>(syscall(SYS_openat2, folder->get(), "etc/resolv.conf", &how, sizeof(how))));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return {};
  const auto file = open_file("/proc/self/fd/" + std::to_string(place.get()), O_RDONLY | O_NONBLOCK);
  if (!file) return {};
  const auto text = read_all(file->get(), kLargest);
  return text ? parse_nameservers(*text) : std::vector<Address>();
}

}  // namespace dnstrace
