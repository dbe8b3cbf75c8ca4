"""Symmetric NLDA Fig. 6: python experiments/symmetric_nlda_figure.py --feret1 DATA --feret2 DATA"""

import sys

from jaxface import cli

if __name__ == "__main__":
    cli.run(["reproduce", "symm-6a", "symm-6b", *sys.argv[1:]])
