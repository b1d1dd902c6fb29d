name: hardware
defaults:
  timeout: 120
jobs:
  - check: arbiter.v
  - name: a FIFO that overflows
    check: fifo.v
    defines: {BUG: 1}
    expect: fail
  - name: adders
    equiv: [arith.v, arith.v]
    top: [add_ripple, add_ks]
