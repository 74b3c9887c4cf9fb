#include "recording/block_encoder.h"

#include <zlib.h>

#include <protozero/pbf_writer.hpp>
#include <utility>

#include "recording/schema.h"

namespace dnstrace::recording {
namespace {

using protozero::pbf_writer;

// Leaves room for the records before it, which the recorder keeps far below the rest.
constexpr size_t kLargestRecord = kLargestBlock / 2;

std::string little_endian(uint32_t number) {
  std::string bytes;
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

std::string bytes_of(Bytes bytes) {
  return {bytes.begin(), bytes.end()};
}

}  // namespace

class BlockEncoder::Fields {
 public:
  Fields(BlockEncoder& block, pbf_writer& out) : block_(block), out_(out) {}

  template <IsMessage Message>
  void put_all(const Message& message, const Message& base) {
    uint32_t number = 0;
    const auto put_member = [&](auto member) {
      if constexpr (HasNames<Message> && std::is_same_v<decltype(member), std::string Message::*>) {
        put_if_other<std::string_view>(++number, message.*member, base.*member);
      } else {
        put_if_other(++number, message.*member, base.*member);
      }
    };
    std::apply([&](auto... members) { (put_member(members), ...); }, kFields<Message>);
  }

 private:
  template <typename T>
  void put_if_other(uint32_t number, const T& value, const T& base) {
    if constexpr (std::equality_comparable<T>) {
      if (value == base) return;
    }
    put(number, value);
  }
  template <typename T>
  void put_if_other(uint32_t number, const std::optional<T>& value, const std::optional<T>& /*base*/) {
    if (value) put(number, *value);
  }
  template <typename T>
  void put_if_other(uint32_t number, const std::vector<T>& list, const std::vector<T>& /*base*/) {
    for (size_t i = 0; i < std::min(list.size(), kLongestList); i++) put(number, list[i]);
  }
  // What is left of these two is the same for all packets that go one way, and so compresses well.
  void put_if_other(uint32_t number, const std::vector<Hop>& hops, const std::vector<Hop>& /*base*/) {
    if (hops.empty()) return;
    nest(number, [&](Fields& fields) {
      std::vector<int64_t> steps(std::min(hops.size(), kLongestList));
      for (size_t i = 0; i < steps.size(); i++) {
        Hop before = i > 0 ? hops[i - 1] : Hop();
        steps[i] = (hops[i].time - std::exchange(before.time, hops[i].time)).count();
        fields.put(kPathItem, hops[i], before);
      }
      fields.out_.add_packed_sint64(kPathTimes, steps.begin(), steps.end());
    });
  }
  void put_if_other(uint32_t number, const std::vector<Frame>& frames, const std::vector<Frame>& /*base*/) {
    if (frames.empty()) return;
    nest(number, [&](Fields& fields) {
      for (size_t i = 0; i < std::min(frames.size(), kLongestList); i++) {
        Frame before = i > 0 ? frames[i - 1] : Frame();
        Frame frame = frames[i];
        xor_with(frame.headers, std::exchange(before.headers, {}));
        fields.put(kPathItem, frame, before);
      }
    });
  }

  template <typename T>
  static const T& blank() {
    static const T kBlank{};
    return kBlank;
  }

  // A nested writer would leave out a message that is empty.
  template <typename Fill>
  void nest(uint32_t number, Fill fill) {
    std::string bytes;
    pbf_writer nested(bytes);
    Fields fields(block_, nested);
    fill(fields);
    out_.add_message(number, bytes);
  }
  template <IsMessage Message>
  void put(uint32_t number, const Message& message, const Message& base = blank<Message>()) {
    nest(number, [&](Fields& fields) { fields.put_all(message, base); });
  }
  template <typename Number>
  requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void put(uint32_t number, Number value) {
    std::is_signed_v<Number> ? out_.add_sint64(number, static_cast<int64_t>(value))
                             : out_.add_uint64(number, static_cast<uint64_t>(value));
  }
  void put(uint32_t number, Step step) { put(number, number_of(step).value()); }
  void put(uint32_t number, Time value) { put(number, value.time_since_epoch()); }
  void put(uint32_t number, Duration value) { out_.add_sint64(number, value.count()); }
  void put(uint32_t number, const std::string& text) { out_.add_bytes(number, text); }
  void put(uint32_t number, const Mac& mac) { put(number, bytes_of(mac)); }
  void put(uint32_t number, const Address& address) { put(number, bytes_of(address.bytes())); }
  void put(uint32_t number, const Endpoint& endpoint) {
    put(number, bytes_of(endpoint.address.bytes()) + static_cast<char>(endpoint.port >> 8) +
                    static_cast<char>(endpoint.port));
  }
  void put(uint32_t number, const ShortName& name) { put(number, name.view()); }
  void put(uint32_t number, std::string_view name) {
    name = name.substr(0, kLongestName);
    auto known = block_.names_.find(name);
    if (known == block_.names_.end()) {
      known = block_.names_.emplace(name, block_.names_.size()).first;
      pbf_writer(block_.block_).add_bytes(kName, name.data(), name.size());
    }
    out_.add_uint32(number, known->second);
  }
  void put(uint32_t number, const Evidence& evidence) {
    nest(number, [&](Fields& fields) {
      fields.put(kEvidenceKind, evidence.kind);
      for (const auto& item : evidence.fields)
        fields.nest(kEvidenceItem, [&](Fields& own) { own.put_item(item.first, item.second); });
    });
  }
  void put_item(std::string_view name, const Evidence::Value& value) {
    put(kItemName, name);
    if (const auto* number = std::get_if<int64_t>(&value)) put(kItemNumber, *number);
    if (const auto* text = std::get_if<std::string>(&value)) put(kItemText, *text);
    if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
      put(kItemIsList, true);
      put_if_other(kItemListed, *list, {});
    }
  }

  BlockEncoder& block_;
  pbf_writer& out_;
};

template <typename Record>
bool BlockEncoder::add_record(uint32_t field, const Record& record) {
  static const Record kBlank{};
  record_.clear();
  pbf_writer out(record_);
  Fields(*this, out).put_all(record, kBlank);
  if (record_.size() > kLargestRecord) return false;
  pbf_writer(block_).add_message(field, record_);
  return true;
}

bool BlockEncoder::add(const Header& header) {
  return add_record(kHeader, header);
}

bool BlockEncoder::add(const Progress& progress) {
  return add_record(kProgress, progress);
}

bool BlockEncoder::add(const Inventory& inventory) {
  return add_record(kInventory, inventory);
}

bool BlockEncoder::add(const NodeChange& change) {
  return add_record(kChange, change);
}

bool BlockEncoder::add(const Recovery& recovery) {
  return add_record(kRecovery, recovery);
}

bool BlockEncoder::add(const StateListing& listing) {
  return add_record(kState, listing);
}

bool BlockEncoder::add(const EncryptedDrops& drops) {
  return add_record(kEncryptedDrops, drops);
}

bool BlockEncoder::add(const Ending& ending) {
  return add_record(kEnding, ending);
}

bool BlockEncoder::add(const Exchange& exchange, Purpose purpose) {
  return add_record(
      purpose == Purpose::evidence ? uint32_t{kConnection} : kExchange + static_cast<uint32_t>(purpose),
      exchange);
}

std::string BlockEncoder::take() {
  const uint32_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(block_.data()), block_.size());
  std::string framed = little_endian(block_.size()) + little_endian(checksum) + block_;
  block_.clear();
  names_.clear();
  return framed;
}

std::string preamble() {
  return std::string(kMagic) + little_endian(kVersion);
}

}  // namespace dnstrace::recording
