#include "node/nftables.h"

#include <endian.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include "kernel/netlink.h"

namespace dnstrace {
namespace {

NetlinkRequest nft_request(uint16_t message, uint16_t flags, uint8_t family) {
  return {static_cast<uint16_t>(NFNL_SUBSYS_NFTABLES << 8 | message), flags,
          nfgenmsg{family, NFNETLINK_V0, 0}};
}

Status ask(const Netns& netns, NetlinkRequest& request, const std::function<void(const Attributes&)>& visit) {
  auto netlink = Netlink::open(netns, NETLINK_NETFILTER);
  if (!netlink) return netlink.error();
  return netlink->ask(request, [&](const NetlinkMessage& message) { visit(message.attributes<nfgenmsg>()); });
}

// A run of {type, length, value} with one-byte types and lengths, in which type zero is the comment.
std::string comment_in_user_data(ByteSpan data) {
  while (data.size() >= 2 && data.size() >= size_t{2} + data[1]) {
    if (data[0] == 0)
      return std::string(bounded_string(reinterpret_cast<const char*>(data.data() + 2), data[1]));
    data = data.subspan(2 + data[1]);
  }
  return {};
}

bool can_drop(const std::string& name, const Attributes& data) {
  if (name == "immediate") {
    return data.nested(NFTA_IMMEDIATE_DATA).nested(NFTA_DATA_VERDICT).number<uint32_t>(NFTA_VERDICT_CODE) ==
           0;
  }
  if (name == "lookup") return data.number<uint32_t>(NFTA_LOOKUP_DREG) == NFT_REG_VERDICT;
  return name == "reject" || name == "target";
}

std::optional<NftRule> parse_dropping_rule(const Attributes& attributes) {
  bool drops = false;
  std::vector<std::string> comments;
  attributes.nested(NFTA_RULE_EXPRESSIONS).for_each([&](uint16_t, ByteSpan bytes) {
    const Attributes expression(bytes);
    const std::string name = expression.text(NFTA_EXPR_NAME);
    const Attributes data = expression.nested(NFTA_EXPR_DATA);
    drops |= can_drop(name, data);
    if (name == "match" && data.text(NFTA_MATCH_NAME) == "comment")
      comments.push_back(data.text(NFTA_MATCH_INFO));
  });
  if (!drops) return std::nullopt;
  if (std::string own = comment_in_user_data(attributes.bytes(NFTA_RULE_USERDATA)); !own.empty()) {
    comments.push_back(std::move(own));
  }
  return NftRule{attributes.text(NFTA_RULE_CHAIN), join(comments, "; ")};
}

}  // namespace

Result<uint32_t> read_nft_generation(const Netns& netns) {
  NetlinkRequest request = nft_request(NFT_MSG_GETGEN, 0, 0);
  uint32_t generation = 0;
  const Status status = ask(netns, request, [&](const Attributes& attributes) {
    generation = be32toh(attributes.number<uint32_t>(NFTA_GEN_ID).value_or(0));
  });
  if (!status) return status.error();
  return generation;
}

bool nft_chain_exists(const Netns& netns, uint8_t family, const std::string& table,
                      const std::string& chain) {
  NetlinkRequest request = nft_request(NFT_MSG_GETCHAIN, 0, family);
  request.put(NFTA_CHAIN_TABLE, table).put(NFTA_CHAIN_NAME, chain);
  return static_cast<bool>(ask(netns, request, [](const Attributes&) {}));
}

Result<std::map<uint64_t, NftRule>> read_dropping_nft_rules(const Netns& netns, uint8_t family,
                                                            const std::string& table) {
  NetlinkRequest request = nft_request(NFT_MSG_GETRULE, NLM_F_DUMP, family);
  request.put(NFTA_RULE_TABLE, table);
  std::map<uint64_t, NftRule> rules;
  const Status status = ask(netns, request, [&](const Attributes& attributes) {
    if (auto rule = parse_dropping_rule(attributes)) {
      rules.emplace(be64toh(attributes.number<uint64_t>(NFTA_RULE_HANDLE).value_or(0)), std::move(*rule));
    }
  });
  if (!status) return status.error();
  return rules;
}

}  // namespace dnstrace
