# Cells are named by column and row. Entering the top right corner, c3, pays 1 and moves you to a random cell.
discount: 0.9
purposes: [corner]
transitions:
  - {state: a1, action: left, to: {a1: 1}}
  - {state: a1, action: right, to: {b1: 1}}
  - {state: a1, action: up, to: {a2: 1}}
  - {state: a1, action: down, to: {a1: 1}}
  - {state: b1, action: left, to: {a1: 1}}
  - {state: b1, action: right, to: {c1: 1}}
  - {state: b1, action: up, to: {b2: 1}}
  - {state: b1, action: down, to: {b1: 1}}
  - {state: c1, action: left, to: {b1: 1}}
  - {state: c1, action: right, to: {c1: 1}}
  - {state: c1, action: up, to: {c2: 1}}
  - {state: c1, action: down, to: {c1: 1}}
  - {state: a2, action: left, to: {a2: 1}}
  - {state: a2, action: right, to: {b2: 1}}
  - {state: a2, action: up, to: {a3: 1}}
  - {state: a2, action: down, to: {a1: 1}}
  - {state: b2, action: left, to: {a2: 1}}
  - {state: b2, action: right, to: {c2: 1}}
  - {state: b2, action: up, to: {b3: 1}}
  - {state: b2, action: down, to: {b1: 1}}
  - {state: c2, action: left, to: {b2: 1}}
  - {state: c2, action: right, to: {c2: 1}}
  - {state: c2, action: up, rewards: {corner: 1},
     to: &anywhere {a1: 1/8, b1: 1/8, c1: 1/8, a2: 1/8, b2: 1/8, c2: 1/8, a3: 1/8, b3: 1/8}}
  - {state: c2, action: down, to: {c1: 1}}
  - {state: a3, action: left, to: {a3: 1}}
  - {state: a3, action: right, to: {b3: 1}}
  - {state: a3, action: up, to: {a3: 1}}
  - {state: a3, action: down, to: {a2: 1}}
  - {state: b3, action: left, to: {a3: 1}}
  - {state: b3, action: right, rewards: {corner: 1},
     to: *anywhere}
  - {state: b3, action: up, to: {b3: 1}}
  - {state: b3, action: down, to: {b2: 1}}
