"""The web application: the fleet as it is now, its alarms, and views of each structure."""
