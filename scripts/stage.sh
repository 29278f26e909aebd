# shellcheck shell=bash
# Sourced from the root of the checkout.

# Announces a stage, with the room that is left for it.
stage() {
  echo "== $1 ($(free_in .) free here, $(free_in "${TMPDIR:-/tmp}") for temporary files)"
}

free_in() {
  df -Ph "$1" | awk 'NR == 2 { print $4 }'
}
