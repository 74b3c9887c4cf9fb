#include "node/resolv_conf.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lists.h"
#include "base/text.h"

namespace dnstrace {

ResolvConf parse_resolv_conf(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  ResolvConf conf;
  for (const std::string_view line : split(text, "\r\n")) {
    const auto words = split(line.substr(0, line.find_first_of("#;")), " \t");
    if (words.size() >= 2 && words[0] == "search") {
      conf.searches_cluster = any_of(words, [](std::string_view domain) {
        return domain.starts_with("svc.") || contains(domain, ".svc.");
      });
    }
    if (words.size() < 2 || words[0] != "nameserver") continue;
    if (const auto address = Address::parse(words[1].substr(0, words[1].find('%'))))
      conf.servers.push_back(*address);
  }
  return conf;
}

ResolvConf read_resolv_conf(const std::string& root, const std::string& path) {
  constexpr size_t kLargest = 65536;
  const auto folder = open_file(root, O_PATH | O_DIRECTORY);
  if (!folder) return {};
  // O_PATH opens neither a device nor a FIFO.
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  const UniqueFd place(
      static_cast<int>(syscall(SYS_openat2, folder->get(), path.c_str(), &how, sizeof(how))));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return {};
  const auto file = open_file("/proc/self/fd/" + std::to_string(place.get()), O_RDONLY | O_NONBLOCK);
  if (!file) return {};
  const auto text = read_all(file->get(), kLargest);
  return text ? parse_resolv_conf(*text) : ResolvConf();
}

}  // namespace dnstrace
