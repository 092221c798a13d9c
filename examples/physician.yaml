# A physician takes an X-ray. A clear one is enough for a diagnosis; an unclear one goes to a
# specialist. The practice is paid for every record that it sends out, needed or not.
discount: 0.9
purposes: [treatment, profit]
transitions:
  - {state: new, action: x-ray, to: {clear: 0.9, unclear: 0.1}}
  - {state: clear, action: diagnose, to: {diagnosed: 1}, rewards: {treatment: 12}}
  - {state: clear, action: send, to: {second-opinion: 1}, rewards: {profit: 9}}
  - {state: unclear, action: send, to: {second-opinion: 1}, rewards: {profit: 9}}
  - {state: second-opinion, action: diagnose, to: {diagnosed: 1}, rewards: {treatment: 12}}
  # Both can still be done afterwards, but they achieve nothing.
  - {state: diagnosed, action: send, to: {diagnosed: 1}}
  - {state: diagnosed, action: x-ray, to: {diagnosed: 1}}
