"""Environmental models of slow responses, and the detection of changes in their residuals."""
