structures:
  skew-deck:
    timezone: UTC
    archives: [logger.csv]
    sensors: sensors.csv
    hotspots: hotspots.csv
    interval: 0.95
    source:
      influence:
        results: unit_loads.csv
        unit_load: 1                       # kN
        lanes:                             # centre lines, in the direction of travel
          - [[0, 2.75], [33, 2.75]]
          - [[35, 6.25], [2, 6.25]]
        traffic: {mix: medium}
        events: 4000
    training: {steps: 400}
