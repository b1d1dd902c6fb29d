from portfolio.engine.conformance import SatConformance


class TestDpll(SatConformance):
    engine = "dpll"
