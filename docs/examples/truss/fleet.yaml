structures:
  truss:
    timezone: UTC
    archives: [logger.csv]
    sensors: sensors.csv
    hotspots: hotspots.csv
    source:
      influence:
        results: unit_loads.csv
        unit_load: 1                       # kN
        track: 0                           # each case is a whole axle
        lanes:
          - [[0, 0], [60, 0]]
        traffic: {mix: medium}
        events: 3000
    training: {steps: 200}
