#include "kernel/netns.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "base/log.h"

namespace dnstrace {

Result<Netns> Netns::open(const std::string& path) {
  auto fd = open_file(path, O_RDONLY | O_NONBLOCK);
  if (!fd) return fd.error();
  struct stat status {};
  if (fstat(fd->get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      ioctl(fd->get(), NS_GET_NSTYPE) != CLONE_NEWNET) {
    return Error{path + " is not a network namespace"};
  }
  return Netns(std::move(*fd), status.st_ino);
}

Result<NetnsVisit> NetnsVisit::enter(const Netns& target) {
  auto home = Netns::current();
  if (!home) return home.error();
  if (home->inode() == target.inode()) return NetnsVisit(UniqueFd());
  if (setns(target.fd(), CLONE_NEWNET) != 0) return system_error("cannot enter a network namespace", errno);
  return NetnsVisit(std::move(home->fd_));
}

NetnsVisit::~NetnsVisit() {
  // Carrying on in the wrong namespace could attach to the wrong devices.
  if (home_ && setns(home_.get(), CLONE_NEWNET) != 0) {
    log::error(system_error("cannot return to the original network namespace", errno).message);
    std::abort();
  }
}

}  // namespace dnstrace
