#include "options/cluster_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>

namespace dnstrace {
namespace {

using Json = nlohmann::json;

// etcd takes no object of more than 1.5 MiB.
constexpr size_t kLongestToken = 8 << 20;
constexpr size_t kMostDepth = 256;
constexpr size_t kLongestName = 253;
constexpr size_t kMostAddresses = 64;
constexpr std::string_view kCommand = "kubectl get pods,services,nodes -A -o json";

// The file's characters. PowerShell saves UTF-16, of which only ASCII matters here.
class Characters {
 public:
  static constexpr int kEnd = -1;

  explicit Characters(int fd) : fd_(fd) {
    const int first = byte();
    const int second = first == 0xff || first == 0xfe || first == 0xef ? byte() : kEnd;
    if (first == 0xef && second == 0xbb) byte();
    is_wide_ = (first == 0xff && second == 0xfe) || (first == 0xfe && second == 0xff);
    is_big_endian_ = first == 0xfe;
    current_ = second == kEnd ? std::max(first, 0) : 0;
    if (second != kEnd) advance();
    if (current_ == 0) current_ = kEnd;
  }

  int current() const { return current_; }
  void advance() {
    line_ += current_ == '\n' ? 1 : 0;
    current_ = byte();
    if (is_wide_ && current_ != kEnd) {
      const int other = byte();
      const auto [high, low] = is_big_endian_ ? std::pair(current_, other) : std::pair(other, current_);
      current_ = high != 0 ? '?' : low;
    }
    // A file in another 8-bit encoding has the same names.
    if (current_ >= 0x80) current_ = '?';
    if (current_ == 0 || ++token_size_ > kLongestToken) current_ = kEnd;
  }
  void skip_space() {
    while (current_ == ' ' || current_ == '\t' || current_ == '\r' || current_ == '\n') advance();
  }
  void end_token() { token_size_ = 0; }
  bool is_token_too_long() const { return token_size_ > kLongestToken; }
  uint64_t line() const { return line_; }
  int error() const { return error_; }

 private:
  int byte() {
    if (next_ == size_) {
      ssize_t size = 0;
      while ((size = read(fd_, buffer_.data(), buffer_.size())) < 0 && errno == EINTR) continue;
      if (size < 0) error_ = errno;
      if (size <= 0) return kEnd;
      next_ = 0;
      size_ = size;
    }
    return buffer_[next_++];
  }

  int fd_;
  std::vector<uint8_t> buffer_ = std::vector<uint8_t>(1 << 16);
  size_t next_ = 0;
  size_t size_ = 0;
  int current_ = kEnd;
  bool is_wide_ = false;
  bool is_big_endian_ = false;
  size_t token_size_ = 0;
  uint64_t line_ = 1;
  int error_ = 0;
};

// NOLINTBEGIN(readability-identifier-naming): the standard names these.
struct CharacterIterator {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  Characters* source = nullptr;

  char operator*() const { return static_cast<char>(source->current()); }
  CharacterIterator& operator++() {
    source->advance();
    return *this;
  }
  bool operator!=(const CharacterIterator& /*end*/) const { return source->current() != Characters::kEnd; }
};
// NOLINTEND(readability-identifier-naming)

struct ClusterObject {
  std::string kind;
  std::string pod_namespace;
  std::string name;
  std::vector<Address> addresses;
  std::optional<ClusterNames::Owner> owner;  // by its fields, since the items of a PodList have no kind
  bool lacks_own_address = false;            // a pod on the host's network, or one that has ended
};

class ObjectReader final : public nlohmann::json_sax<Json> {
 public:
  ObjectReader(Characters& source, ClusterNames& names) : source_(source), names_(names) {}

  const std::string& problem() const { return problem_; }
  uint64_t objects() const { return objects_; }

  bool null() override { return end_token(); }
  bool number_integer(number_integer_t /*value*/) override { return end_token(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return end_token(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return end_token(); }
  bool binary(binary_t& /*value*/) override { return end_token(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_array() override { return leave(); }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

  bool boolean(bool value) override {
    object_.lacks_own_address |= value && field() == ".spec.hostNetwork";
    return end_token();
  }

  bool key(string_t& name) override {
    constexpr size_t kLongestKey = 32;
    path_.resize(starts_.back());
    path_.append(".").append(name, 0, kLongestKey);

    return end_token();
  }

  bool start_object(size_t /*size*/) override {
    if (is_at_object()) object_ = {};
    return enter();
  }

  bool end_object() override { return leave() && (!is_at_object() || take_object()); }

  bool string(string_t& value) override {
    using enum ClusterNames::Owner;
    const std::string_view name = field();
    if (name == ".kind") object_.kind = value.substr(0, kLongestName);
    if (name == ".metadata.name") object_.name = value.substr(0, kLongestName + 1);
    if (name == ".metadata.namespace") object_.pod_namespace = value.substr(0, kLongestName + 1);
    if (name == ".status.phase") object_.lacks_own_address |= value == "Succeeded" || value == "Failed";
    if (name == ".status.podIP" || name == ".status.podIPs.ip") add_address(pod, value);
    if (name == ".spec.clusterIP" || name == ".spec.clusterIPs") add_address(service, value);
    if (name == ".status.addresses.address") add_address(node, value);
    return end_token();
  }

 private:
  static constexpr std::string_view kItems = ".items";

  bool is_at_object() const { return path_.empty() || path_ == kItems; }
  std::string_view field() const {
    return std::string_view(path_).substr(path_.starts_with(".items.") ? kItems.size() : 0);
  }

  bool end_token() {
    source_.end_token();
    return true;
  }

  bool enter() {
    starts_.push_back(path_.size());
    return starts_.size() <= kMostDepth ? end_token()
                                        : refuse(fmt::format("it nests deeper than {}", kMostDepth));
  }

  bool leave() {
    path_.resize(starts_.back());
    starts_.pop_back();
    return end_token();
  }

  bool refuse(std::string why) {
    problem_ = std::move(why);
    return false;
  }

  // A headless Service has "None", and a node has its host name among its addresses.
  void add_address(ClusterNames::Owner owner, const std::string& text) {
    object_.owner = owner;
    const auto address = Address::parse(text);
    if (address && object_.addresses.size() < kMostAddresses) add_once(object_.addresses, *address);
  }

  bool take_object() {
    using enum ClusterNames::Owner;
    const ClusterObject object = std::exchange(object_, {});
    const auto owner = object.kind.empty()        ? object.owner
                       : object.kind == "Pod"     ? std::optional(pod)
                       : object.kind == "Service" ? std::optional(service)
                       : object.kind == "Node"    ? std::optional(node)
                                                  : std::nullopt;
    if (!owner) return true;
    objects_++;
    if (object.name.empty() || (owner != node && object.pod_namespace.empty()))
      return refuse("an object has no name or namespace");
    if (std::max(object.name.size(), object.pod_namespace.size()) > kLongestName)
      return refuse(fmt::format("a name is longer than {} characters", kLongestName));
    if (owner != pod || !object.lacks_own_address)
      names_.add(*owner, owner == node ? object.name : object.pod_namespace + "/" + object.name,
                 object.addresses);
    return names_.size() <= kMostClusterNames ||
           refuse(fmt::format("it has more than {} addresses and Services", with_commas(kMostClusterNames)));
  }

  Characters& source_;
  ClusterNames& names_;
  std::string path_;            // the keys that lead here, each after a dot
  std::vector<size_t> starts_;  // the path's length at each open array and object
  ClusterObject object_;
  uint64_t objects_ = 0;

  std::string problem_;
};

}  // namespace

Result<ClusterNames> read_cluster_names(int fd) {
  constexpr int kGzipStart = 0x1f;
  Characters source(fd);
  ClusterNames names;
  ObjectReader reader(source, names);
  source.skip_space();
  if (source.current() == kGzipStart) return Error{"it is compressed; unpack it first"};
  if (source.current() == Characters::kEnd && source.error() == 0) return Error{"it is empty"};
  // The output of several commands may follow each other.
  for (; source.current() != Characters::kEnd; source.skip_space()) {
    if (source.current() != '{' && source.current() != '[')
      return Error{fmt::format("line {} is not JSON; give the output of '{}', and nothing else",
                               source.line(), kCommand)};
    if (Json::sax_parse(CharacterIterator{&source}, CharacterIterator{}, &reader, Json::input_format_t::json,
                        false))
      continue;
    if (source.error() != 0) break;
    const std::string why = !reader.problem().empty()              ? reader.problem()
                            : source.is_token_too_long()           ? "a value is longer than 8 MiB"
                            : source.current() == Characters::kEnd ? "it ends in the middle of its JSON"
                                                                   : "it is not valid JSON";
    return Error{fmt::format("at line {}, {}", with_commas(source.line()), why)};
  }
  if (source.error() != 0) return system_error("it cannot be read", source.error());
  if (source.is_token_too_long()) return Error{"it has more than 8 MiB of white space in a row"};
  if (reader.objects() == 0)
    return Error{fmt::format("it holds no pod, Service or node; give the output of '{}'", kCommand)};
  names.seal();
  return names;
}

}  // namespace dnstrace
