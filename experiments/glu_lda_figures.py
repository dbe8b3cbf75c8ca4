"""GLU-LDA Figs. 1 to 3: python experiments/glu_lda_figures.py [--orl DATA] [--umist DATA]"""

import sys

from jaxface import cli

if __name__ == "__main__":
    cli.run(["reproduce", "glu-1", "glu-2", "glu-3", *sys.argv[1:]])
