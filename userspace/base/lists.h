// Searches of a whole container.
#pragma once

#include <algorithm>

namespace dnstrace {

template <typename List, typename Item>
bool holds(const List& list, const Item& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

template <typename List, typename Test>
bool any_of(const List& list, Test test) {
  return std::any_of(list.begin(), list.end(), test);
}

// Null if none passes.
template <typename List, typename Test>
const typename List::value_type* first_of(const List& list, Test test) {
  const auto found = std::find_if(list.begin(), list.end(), test);
  return found == list.end() ? nullptr : &*found;
}

template <typename List, typename Item>
void add_once(List& list, const Item& item) {
  if (!holds(list, item)) list.push_back(item);
}

}  // namespace dnstrace
