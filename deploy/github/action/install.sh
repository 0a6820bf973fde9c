#!/usr/bin/env bash
# Builds bqpolicy from the copy of its source that this action is part of.
#   key    names the build, for the cache
#   build  builds it unless the cache had it, and puts it on PATH
set -euo pipefail

cd "$(dirname "$0")/../../.."
root=$RUNNER_TEMP/bqpolicy

case $1 in
  key)
    digest=$(find . \( -name .git -o -name target \) -prune -o -type f -print0 | LC_ALL=C sort -z | xargs -0 shasum -a 256 | shasum -a 256)
    echo "key=bqpolicy-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-${digest%% *}" >>"$GITHUB_OUTPUT"
    ;;
  build)
    [[ -x $root/bin/bqpolicy ]] || cargo install --locked --path . --root "$root" --target-dir "$root-build"
    echo "$root/bin" >>"$GITHUB_PATH"
    ;;
esac
