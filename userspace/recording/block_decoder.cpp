#include "recording/block_decoder.h"

#include <limits>
#include <memory>
#include <protozero/pbf_reader.hpp>
#include <stdexcept>
#include <utility>

#include "model/names.h"
#include "recording/schema.h"

namespace dnstrace::recording {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// Functions, drop reasons, causes and the like, which stay in memory for good.
constexpr size_t kMostNames = 16384;
// 73 years, so that a few of them can be added up.
constexpr int64_t kLongestTime = int64_t{1} << 61;
// What one block may unfold to, since a hop that repeats the one before takes two bytes.
constexpr size_t kMostUnfolded = 64 << 20;

template <typename T>
constexpr bool kIsPartOfPath = std::is_same_v<T, Hop> || std::is_same_v<T, std::vector<Hop>> ||
                               std::is_same_v<T, std::vector<Place>> || std::is_same_v<T, std::vector<Frame>>;

constexpr auto kStepsByNumber = [] {
  std::array<std::optional<Step>, UINT8_MAX + 1> steps{};
  for (size_t value = 0; value < steps.size(); value++) {
    if (const auto number = number_of(static_cast<Step>(value))) steps[*number] = static_cast<Step>(value);
  }
  return steps;
}();

void require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

std::string_view bytes_in(pbf_reader& in) {
  require(in.wire_type() == pbf_wire_type::length_delimited, "a field has the wrong type");
  const protozero::data_view view = in.get_view();
  return {view.data(), view.size()};
}

pbf_reader message_in(pbf_reader& in) {
  const std::string_view bytes = bytes_in(in);
  return {bytes.data(), bytes.size()};
}

template <typename Number>
Number number_in(pbf_reader& in) {
  require(in.wire_type() == pbf_wire_type::varint, "a field has the wrong type");
  using Wide = std::conditional_t<std::is_signed_v<Number>, int64_t, uint64_t>;
  const auto value =
      std::is_signed_v<Number> ? static_cast<Wide>(in.get_sint64()) : static_cast<Wide>(in.get_uint64());
  require(static_cast<Wide>(static_cast<Number>(value)) == value, "a number is out of range");
  return static_cast<Number>(value);
}

Duration duration_of(int64_t nanoseconds) {
  require(-kLongestTime < nanoseconds && nanoseconds < kLongestTime, "a time is out of range");
  return Duration(nanoseconds);
}

Address address_of(std::string_view bytes) {
  require(bytes.size() == 4 || bytes.size() == 16, "an address has the wrong size");
  std::array<uint64_t, 2> words{};
  bytes.copy(reinterpret_cast<char*>(words.data()), bytes.size());
  return {words[0], words[1], bytes.size() == 16};
}

// A glance at an exchange, which is much faster than reading it.
std::optional<uint16_t> id_if_answered(pbf_reader outer) {
  constexpr uint32_t kOutcome = 10, kFinding = 11, kDns = 18, kDnsId = 2;
  static_assert(std::get<kOutcome - 1>(kFields<Exchange>) == &Exchange::outcome &&
                std::get<kFinding - 1>(kFields<Exchange>) == &Exchange::finding &&
                std::get<kDns - 1>(kFields<Exchange>) == &Exchange::dns &&
                std::get<kDnsId - 1>(kFields<DnsDetails>) == &DnsDetails::id);
  for (pbf_reader in = message_in(outer); in.next() && in.tag() != kFinding;) {
    if (in.tag() == kDns) {
      pbf_reader dns = message_in(in);
      return dns.next(kDnsId) ? std::optional(number_in<uint16_t>(dns)) : std::nullopt;
    }
    if (in.tag() != kOutcome) {
      in.skip();
    } else if (number_in<uint8_t>(in) != static_cast<uint8_t>(Outcome::answered)) {
      break;
    }
  }
  return std::nullopt;
}

void check(const Exchange& exchange) {
  for (const Frame& frame : exchange.frames) require(frame.hop < exchange.hops.size(), "a frame has no hop");
}

}  // namespace

class BlockDecoder::Fields {
 public:
  Fields(BlockDecoder& decoder, const Visitor& visitor) : decoder_(decoder), visitor_(visitor) {}

  template <IsMessage Message>
  Message read(pbf_reader& in) {
    Message message{};
    get_all(message_in(in), message);
    return message;
  }

 private:
  template <IsMessage Message, size_t Index>
  void get_field(pbf_reader& in, Message& message) {
    auto& member = message.*std::get<Index>(kFields<Message>);
    using Member = std::remove_reference_t<decltype(member)>;
    if constexpr (kIsPartOfPath<Member>) {
      constexpr Detail kNeeded = std::is_same_v<Member, std::vector<Frame>> ? Detail::frames : Detail::path;
      if (!message.failed() && message.outcome != Outcome::unknown && visitor_.detail_for(message) < kNeeded)
        return in.skip();
    }
    if constexpr (HasNames<Message> && std::is_same_v<Member, std::string>) {
      member = name_in(in).text;
      count(member.size());
    } else {
      get(in, member);
    }
  }

  template <IsMessage Message, size_t... Index>
  static constexpr auto getters_of(std::index_sequence<Index...> /*fields*/) {
    return std::array{&Fields::get_field<Message, Index>...};
  }

  template <IsMessage Message>
  void get_all(pbf_reader in, Message& message) {
    static constexpr auto kGetters =
        getters_of<Message>(std::make_index_sequence<std::tuple_size_v<decltype(kFields<Message>)>>());
    while (in.next()) in.tag() > kGetters.size() ? in.skip() : (this->*kGetters[in.tag() - 1])(in, message);
    if constexpr (std::is_same_v<Message, Exchange>) check(message);
    if constexpr (std::is_same_v<Message, Prefix>)
      require(message.length <= message.address.bytes().size() * 8, "a prefix is too long");
    if constexpr (std::is_same_v<Message, Recovery>)
      require(message.failure.failed(), "a recovery has no failure");
  }

  void count(size_t bytes) {
    unfolded_ += bytes;
    require(unfolded_ <= kMostUnfolded, "a block unfolds to too much");
  }

  template <IsMessage Message>
  void get(pbf_reader& in, Message& message) {
    if constexpr (std::equality_comparable<Message>) message = {};  // it may have been carried over
    get_all(message_in(in), message);
  }
  template <typename T>
  void get(pbf_reader& in, std::optional<T>& value) {
    get(in, value.emplace(T()));
  }
  template <typename T>
  T& extend(std::vector<T>& list, T item = {}) {
    constexpr size_t kUsualSize = 4;
    require(list.size() < kLongestList, "a list is too long");
    count(sizeof(T) * (list.empty() ? kUsualSize : 1));
    list.reserve(kUsualSize);
    return list.emplace_back(std::move(item));
  }
  template <typename T>
  void get(pbf_reader& in, std::vector<T>& list) {
    get(in, extend(list));
  }
  void get(pbf_reader& outer, std::vector<Hop>& hops) {
    for (pbf_reader in = message_in(outer); in.next();) {
      if (in.tag() == kPathItem) {
        get_all(message_in(in), extend(hops, hops.empty() ? Hop() : hops.back()));
      } else if (in.tag() == kPathTimes && in.wire_type() == pbf_wire_type::length_delimited) {
        Time time{};
        auto hop = hops.begin();
        for (const int64_t step : in.get_packed_sint64()) {
          require(hop != hops.end(), "a time has no hop");
          (hop++)->time = time = Time(duration_of(nanoseconds_of(time + duration_of(step))));
        }
      } else {
        in.skip();
      }
    }
  }
  void get(pbf_reader& outer, std::vector<Frame>& frames) {
    for (pbf_reader in = message_in(outer); in.next(kPathItem);) {
      Frame& frame = extend(frames, frames.empty() ? Frame() : frames.back());
      const std::string before = std::exchange(frame.headers, {});
      count(frame.payload.size());
      get_all(message_in(in), frame);
      xor_with(frame.headers, before);
    }
  }
  template <std::integral Number>
  void get(pbf_reader& in, Number& value) {
    value = number_in<Number>(in);
  }
  template <typename Enum>
  requires std::is_enum_v<Enum>
  void get(pbf_reader& in, Enum& value) {
    value = static_cast<Enum>(number_in<uint8_t>(in));
    require(value == Enum{} || !name_of(value).empty(), "an enumerator is unknown");
  }
  static void get(pbf_reader& in, Step& step) {
    const std::optional<Step> known = kStepsByNumber[number_in<uint8_t>(in)];
    require(known.has_value(), "an enumerator is unknown");
    step = *known;
  }

  static void get(pbf_reader& in, Duration& value) { value = duration_of(number_in<int64_t>(in)); }
  static void get(pbf_reader& in, Time& value) { value = Time(duration_of(number_in<int64_t>(in))); }
  static void get(pbf_reader& in, std::string& text) { text = bytes_in(in); }
  static void get(pbf_reader& in, Mac& mac) {
    bytes_in(in).copy(reinterpret_cast<char*>(mac.data()), mac.size());
  }
  static void get(pbf_reader& in, Address& address) { address = address_of(bytes_in(in)); }
  static void get(pbf_reader& in, Endpoint& endpoint) {
    const std::string_view bytes = bytes_in(in);
    endpoint.address = address_of(bytes.substr(0, bytes.size() - 2));
    endpoint.port = static_cast<uint8_t>(bytes[bytes.size() - 2]) << 8 | static_cast<uint8_t>(bytes.back());
  }
  Name& name_in(pbf_reader& in) {
    const auto index = number_in<uint32_t>(in);
    require(index < decoder_.names_.size(), "a name is missing");
    return decoder_.names_[index];
  }
  void get(pbf_reader& in, ShortName& name) { name = ShortName::of(name_in(in).text); }
  void get(pbf_reader& in, std::string_view& text) {
    Name& name = name_in(in);
    if (!name.interned) {
      require(decoder_.interned_.size() < kMostNames, "it has too many names");
      name.interned = *decoder_.interned_.insert(intern(name.text)).first;
    }
    text = *name.interned;
  }
  void get(pbf_reader& outer, Evidence& evidence) {
    for (pbf_reader in = message_in(outer); in.next();) {
      in.tag() == kEvidenceKind   ? get(in, evidence.kind)
      : in.tag() == kEvidenceItem ? get(in, evidence.fields)
                                  : in.skip();
    }
  }
  void get(pbf_reader& outer, std::pair<std::string_view, Evidence::Value>& item) {
    using List = std::vector<std::string>;
    for (pbf_reader in = message_in(outer); in.next();) {
      if (in.tag() == kItemName) {
        get(in, item.first);
      } else if (in.tag() == kItemNumber) {
        item.second = number_in<int64_t>(in);
      } else if (in.tag() == kItemText) {
        item.second = std::string(bytes_in(in));
      } else if (in.tag() == kItemListed && std::holds_alternative<List>(item.second)) {
        get(in, std::get<List>(item.second));
      } else {
        if (in.tag() == kItemIsList) item.second = List();
        in.skip();
      }
    }
  }

  BlockDecoder& decoder_;
  const Visitor& visitor_;
  size_t unfolded_ = 0;
};

Status BlockDecoder::decode(std::string_view block, Visitor& visitor) try {
  names_.clear();
  Fields fields(*this, visitor);
  for (pbf_reader in(block.data(), block.size()); in.next();) {
    const uint32_t field = in.tag();
    switch (field) {
      case kName:
        require(names_.emplace_back(Name{bytes_in(in)}).text.size() <= kLongestName, "a name is too long");
        break;
      case kExchange:
        if (const auto id = visitor.samples() ? id_if_answered(in) : std::nullopt;
            id && !visitor.wants_answered(*id)) {
          in.skip();
          break;
        }
        [[fallthrough]];
      case kOpenExchange:
      case kClockSample:
        visitor.on_exchange(fields.read<Exchange>(in), static_cast<Purpose>(field - kExchange));
        break;
      case kConnection:
        visitor.on_exchange(fields.read<Exchange>(in), Purpose::evidence);
        break;
      case kHeader:
        visitor.on_header(fields.read<Header>(in));
        break;
      case kProgress:
        visitor.on_progress(fields.read<Progress>(in));
        break;
      case kInventory:
        visitor.on_inventory(fields.read<Inventory>(in));
        break;
      case kChange:
        visitor.on_change(fields.read<NodeChange>(in));
        break;
      case kRecovery:
        visitor.on_recovery(fields.read<Recovery>(in));
        break;
      case kState:
        visitor.on_state(fields.read<StateListing>(in));
        break;
      case kEncryptedDrops:
        visitor.on_encrypted_drops(fields.read<EncryptedDrops>(in));
        break;
      case kEnding:
        visitor.on_ending(fields.read<Ending>(in));
        break;
      default:
        in.skip();
    }
  }
  return {};
} catch (const protozero::exception&) {
  return Error{"a record is malformed"};
} catch (const std::runtime_error& error) {
  return Error{error.what()};
}

}  // namespace dnstrace::recording
