source: |
  # risk = the value of the damage * the probability of a leak, which follows the temptation.
  otherwise score
    min(9, max(0, log10(10 ^ ol * (1 / (1 + exp(-3 * (10 ^ (ol - sl) / (11 - ol) - 4)))))))
