# The space of any_script.py.
rate: {low: 1e-4, high: 0.3, log: true}
width: {low: 8, high: 256, log: true}
solver: [adam, sgd]
momentum: {low: 0.0, high: 0.99, when: {solver: sgd}}
