# For .github/workflows/ of a repository that keeps its site in site/. The runner needs `trueup` on its PATH and a way
# to the server. The secret TRUEUP_CONFIG_JSON holds { "url", "token", "ca" }, with a token of the operator role.
# That role can read and change any file on its hosts, so give the secret to no one whom you would not give root.
name: trueup

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# One apply at a time, in the order of the merges.
concurrency: trueup-${{ github.ref }}

jobs:
  fleet:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4

      - name: Sign in
        env:
          CONFIG: ${{ secrets.TRUEUP_CONFIG_JSON }}
        run: |
          umask 077
          printf '%s' "$CONFIG" > "$RUNNER_TEMP/trueup.json"
          echo "TRUEUP_CONFIG=$RUNNER_TEMP/trueup.json" >> "$GITHUB_ENV"

      - name: Plan
        if: github.event_name == 'pull_request'
        shell: bash
        run: trueup plan site | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Apply
        if: github.event_name == 'push'
        run: trueup apply site --yes --wait --timeout 1h -m "$GITHUB_SHA by $GITHUB_ACTOR"
