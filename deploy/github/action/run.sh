#!/usr/bin/env bash
# Runs one bqpolicy command, publishes its report, and turns its exit code into the step's result.
set -euo pipefail

policies=${INPUT_POLICIES:-policies}
case $INPUT_COMMAND in
  plan) args=(plan --detailed-exitcode) ;;
  apply) args=(apply --auto-approve) ;;
  drift) args=(drift) ;;
  *) echo "::error::the command must be plan, apply or drift" && exit 1 ;;
esac

# Appends each line of stdin that is not blank, after a prefix.
add_args() {
  while read -r line; do
    if [[ -n $line ]]; then args+=("$1$line"); fi
  done
}
allow=${INPUT_ALLOW:-}
add_args --allow= <<<"${allow//,/$'\n'}"
add_args '' <<<"${INPUT_ARGS:-}"

work=$(mktemp -d "$RUNNER_TEMP/bqpolicy-run.XXXXXX")
report=$work/report.md
code=0
{ bqpolicy "${args[@]}" --policies="$policies" --format=markdown 2>&1 >"$report" | tee "$work/log" >&2; } || code=$?

# A run that fails early has no report, and the last commit's plan must not stand in for it.
if [[ ! -s $report ]]; then
  {
    printf '### bqpolicy %s failed\n\n' "$INPUT_COMMAND"
    sed -e '/^::/d' -e 's/^/    /' "$work/log" | sed -n 1,100p | cut -c 1-500
  } >"$report"
fi
cat "$report" >>"$GITHUB_STEP_SUMMARY"
printf 'exit-code=%s\nreport=%s\n' "$code" "$report" >>"$GITHUB_OUTPUT"

if [[ $INPUT_COMMAND == plan && -n ${PULL_REQUEST:-} ]]; then
  "$(dirname "$0")/comment.sh" "$PULL_REQUEST" "$policies" "$report"
fi

case $INPUT_COMMAND:$code in
  *:0 | plan:2) ;;
  apply:2) echo "::warning::Differences remain that need consent, a migration or a table. See the job's summary." ;;
  drift:2) echo "::error::Tables have drifted from their policies. See the job's summary." && exit 2 ;;
  *) exit "$code" ;;
esac
