name: examples
defaults:
  timeout: 60
jobs:
  - solve: random.cnf
    expect: sat
  - name: nine pigeons do not fit in eight holes
    solve: pigeons.cnf
    expect: unsat
    memory: 1G
