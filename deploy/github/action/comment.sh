#!/usr/bin/env bash
# comment.sh PULL_REQUEST KEY FILE: makes FILE the body of this pull request's one comment for KEY.
set -euo pipefail

issues=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues
marker="<!-- bqpolicy $(printf %s "$2" | cksum | cut -d ' ' -f 1) -->"

# The token goes by file descriptor, since other processes can read arguments.
github() {
  curl --silent --show-error --fail --max-time 60 --header @<(echo "Authorization: Bearer $GITHUB_TOKEN") \
    --header 'Accept: application/vnd.github+json' --header 'Content-Type: application/json' "$@"
}

# Only a bot's comment counts: a person who quotes ours copies the marker too.
for ((page = 1; ; page++)); do
  comments=$(github --retry 3 "$issues/$1/comments?per_page=100&page=$page")
  id=$(jq --arg marker "$marker" 'map(select(.user.type == "Bot" and (.body | startswith($marker))))[0].id // empty' <<<"$comments")
  if [[ -n $id || $(jq length <<<"$comments") -lt 100 ]]; then break; fi
done

if [[ -n $id ]]; then
  target=(--retry 3 --request PATCH "$issues/comments/$id")
else
  target=(--request POST "$issues/$1/comments")
fi
jq --raw-input --slurp --arg marker "$marker" '{body: ($marker + "\n" + .)}' "$3" | github --data-binary @- "${target[@]}" >/dev/null
