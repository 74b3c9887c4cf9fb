// Declares a map by the sizes of its keys and values, which is all that dnstrace checks.
#pragma once

#define MAP(name, kind, key_type, value_type, entries)                                       \
  struct name##_type {                                                                       \
    __uint(type, BPF_MAP_TYPE_##kind);                                                       \
    __uint(max_entries, entries);                                                            \
    __uint(map_flags, BPF_MAP_TYPE_##kind == BPF_MAP_TYPE_LPM_TRIE ? BPF_F_NO_PREALLOC : 0); \
    __uint(key_size, sizeof(key_type));                                                      \
    __uint(value_size, sizeof(value_type));                                                  \
  } name SEC(".maps")
