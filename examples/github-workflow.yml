# Copy this to .github/workflows/. It expects promptfoo and promptfoo-mcp-eval in package.json,
# a promptfooconfig.yaml whose providers have a `recording` key, and the recordings committed.
name: MCP eval

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

# An older run must not write its comment after a newer one.
concurrency:
  group: mcp-eval-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  PROMPTFOO_DISABLE_TELEMETRY: '1'
  PROMPTFOO_DISABLE_UPDATE: '1'
  # The gate decides. A run that cannot start still fails its step.
  PROMPTFOO_FAILED_TEST_EXIT_CODE: '0'

jobs:
  # Recorded models against the pull request's own server. It needs no key, so it runs for forks too.
  replay:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    env:
      MCP_EVAL_RECORDING: replay
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24, cache: npm }
      - run: npm ci
      # Build your server here.
      - name: Lint
        run: npx promptfoo-mcp-eval lint -c promptfooconfig.yaml --setup --markdown | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Replay
        run: npx promptfoo eval --no-cache --no-table -o results.json
      - uses: actions/checkout@v5
        with: { ref: '${{ github.event.pull_request.base.sha }}', path: .base, persist-credentials: false }
      # The base branch may have no suite yet.
      - name: Replay the base branch
        continue-on-error: true
        working-directory: .base
        run: |
          npm ci
          # Build your server here too.
          npx promptfoo eval --no-cache --no-table -o ../base.json
      # The comparison informs, and the gate decides.
      - name: Compare
        run: |
          npx promptfoo-mcp-eval compare base.json results.json --markdown > comparison.md || (($? == 1)) ||
            echo "This run could not be compared with the base branch. The job's log says why." > comparison.md
          cat comparison.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with: { name: comparison, path: comparison.md, overwrite: true }
      - name: Report and gate
        run: |
          npx promptfoo-mcp-eval report results.json --html report.html --markdown | tee -a "$GITHUB_STEP_SUMMARY"
          npx promptfoo-mcp-eval gate results.json --min-pass-rate 0.9 --markdown | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Keep the page
        if: '!cancelled()'
        uses: actions/upload-artifact@v4
        with: { name: report, path: report.html }

  # Keeps one comment up to date. Only this job can write, and it runs no code of the pull request's.
  # A fork's run skips it, and has the comparison in its summary.
  comment:
    needs: replay
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions: { pull-requests: write }
    steps:
      - uses: actions/download-artifact@v5
        continue-on-error: true
        with: { name: comparison }
      - uses: actions/github-script@v8
        with:
          script: |
            const fs = require('node:fs');
            const mark = '<!-- promptfoo-mcp-eval -->';
            let text = 'The latest run ended before it could be compared. Its log says why.';
            if (fs.existsSync('comparison.md')) text = fs.readFileSync('comparison.md', 'utf8');
            // GitHub takes 65,536 characters.
            if (text.length > 60000) text = `${text.slice(0, 60000)}\n\nThe run's summary has the rest.`;
            const body = `${mark}\n\n${text}`;
            const pull = { ...context.repo, issue_number: context.issue.number };
            const comments = await github.paginate(github.rest.issues.listComments, pull);
            const ours = comments.find((one) => one.user?.login === 'github-actions[bot]' && one.body.startsWith(mark));
            if (ours) await github.rest.issues.updateComment({ ...context.repo, comment_id: ours.id, body });
            else await github.rest.issues.createComment({ ...pull, body });

  # Live models, on demand. Each job takes its share of the tests, and has a `budget` of its own.
  # The shares need YAML or JSON tests, which `plan` can count, and at least one test each.
  live:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        share: [0, 1, 2]
    env:
      MCP_EVAL_RECORDING: 'off'
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 24, cache: npm }
      - run: npm ci
      # Build your server here.
      - name: Run this share
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          SHARE: ${{ matrix.share }}
          SHARES: ${{ strategy.job-total }}
        run: |
          npx promptfoo-mcp-eval plan --setup --json | tee plan.json
          tests=$(node -p 'require("./plan.json").providers[0].tests + ""')
          range=$((tests * SHARE / SHARES)):
          # The last share has no end, so that no test is left out.
          if ((SHARE + 1 < SHARES)); then range+=$((tests * (SHARE + 1) / SHARES)); fi
          mkdir -p results
          npx promptfoo eval --no-cache --no-table --filter-range "$range" -o "results/$SHARE.json"
      - uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.share }}
          path: results
          if-no-files-found: error

  # It runs only when every share has finished, so a missing one cannot pass.
  verdict:
    needs: live
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 24, cache: npm }
      - run: npm ci
      - uses: actions/download-artifact@v5
        with: { pattern: results-*, path: results, merge-multiple: true }
      - name: Report and gate
        run: |
          npx promptfoo-mcp-eval report results --html report.html --markdown | tee -a "$GITHUB_STEP_SUMMARY"
          npx promptfoo-mcp-eval gate results --min-pass-rate 0.9 --markdown | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Keep the page
        if: '!cancelled()'
        uses: actions/upload-artifact@v4
        with: { name: report, path: report.html }
