# Add to .gitlab-ci.yml. It needs the variables PORTFOLIO_SOURCE (a git+https:// address of this
# project) and PORTFOLIO_ENDPOINT, and a client's key as PORTFOLIO_KEY, a variable of type File.
# Without an endpoint, the suite runs on the runner's own cores.
formal:
  image: python:3.11
  script:
    - pip install "$PORTFOLIO_SOURCE"
    - portfolio run suite.yaml --junit junit.xml --timeout 3600
  artifacts:
    when: always
    reports:
      junit: junit.xml
