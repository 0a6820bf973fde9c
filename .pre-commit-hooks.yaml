# The whole policy set is checked together, so no file names are passed.
- id: bqpolicy-validate
  name: bqpolicy validate
  description: Check the policy files offline, building bqpolicy on first use
  entry: bqpolicy validate
  language: rust
  files: (^|/)policies/.*\.ya?ml$
  pass_filenames: false

- id: bqpolicy-validate-system
  name: bqpolicy validate
  description: Check the policy files offline with the bqpolicy on PATH
  entry: bqpolicy validate
  language: system
  files: (^|/)policies/.*\.ya?ml$
  pass_filenames: false
