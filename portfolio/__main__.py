from portfolio.cli import start

start()
