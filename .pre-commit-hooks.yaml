- id: rnnguard
  name: rnnguard
  description: Find shape and axis mistakes in PyTorch RNN, GRU and LSTM code
  # A commit may touch no layer, which `strict = true` would count as unchecked.
  entry: rnnguard lint --force-exclude --no-strict
  language: python
  types_or: [python, jupyter]
  # Several processes would each report the files that the changed ones are linked to.
  require_serial: true
