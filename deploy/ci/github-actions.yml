# Copy to .github/workflows/. It needs the variables PORTFOLIO_SOURCE (a git+https:// address of this
# project) and PORTFOLIO_ENDPOINT, and a client's key file as the secret PORTFOLIO_KEY_JSON.
# Without an endpoint, the suite runs on the runner's own cores.
name: formal
on: [push, pull_request]

jobs:
  suite:
    runs-on: ubuntu-latest
    env:
      PORTFOLIO_SOURCE: ${{ vars.PORTFOLIO_SOURCE }}
      PORTFOLIO_ENDPOINT: ${{ vars.PORTFOLIO_ENDPOINT }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$PORTFOLIO_SOURCE"
      - name: Run the suite
        env:
          KEY_JSON: ${{ secrets.PORTFOLIO_KEY_JSON }}
        run: |
          (umask 077 && printf '%s' "$KEY_JSON" > "$RUNNER_TEMP/client.key")
          portfolio run suite.yaml --junit junit.xml --timeout 3600 --key "$RUNNER_TEMP/client.key"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: junit
          path: junit.xml
