# shellcheck shell=bash
# Packs a folder as an OCI image archive, with no daemon and no root.

# Usage: pack_image FOLDER NAME ARCHIVE [UMOCI-CONFIG-OPTION...]
pack_image() (
  local folder=$1 name=$2 archive=$3 work
  shift 3
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  tar -C "$folder" --sort=name --owner=0 --group=0 --numeric-owner -cf "$work/layer.tar" .
  umoci init --layout "$work/image"
  umoci new --image "$work/image:$name"
  umoci raw add-layer --image "$work/image:$name" "$work/layer.tar"
  umoci config --image "$work/image:$name" "$@"
  umoci gc --layout "$work/image"
  tar -C "$work/image" -cf "$archive" oci-layout index.json blobs
)
