"""Makes a report's page, figures and LaTeX tables from what the program has computed.

Nothing here computes a statistic. Every report starts this package, so it imports neither torch nor
pandas, which take seconds.
"""
