#pragma once

#include <cstdint>
#include <optional>

#include "base/file.h"

namespace dnstrace {

// An open network namespace. It keeps the namespace alive, so hold a pod's only for a moment.
class Netns {
 public:
  static Result<Netns> open(const std::string& path);
  static Result<Netns> current() { return open("/proc/thread-self/ns/net"); }

  uint32_t inode() const { return inode_; }
  int fd() const { return fd_.get(); }

 private:
  friend class NetnsVisit;

  Netns(UniqueFd fd, uint32_t inode) : fd_(std::move(fd)), inode_(inode) {}

  UniqueFd fd_;
  uint32_t inode_;
};

// Moves the calling thread into a namespace for as long as it lives.
class NetnsVisit {
 public:
  static Result<NetnsVisit> enter(const Netns& target);
  NetnsVisit(NetnsVisit&&) = default;
  NetnsVisit& operator=(NetnsVisit&&) = delete;
  ~NetnsVisit();

 private:
  explicit NetnsVisit(UniqueFd home) : home_(std::move(home)) {}

  UniqueFd home_;  // empty if the thread was there already
};

}  // namespace dnstrace
