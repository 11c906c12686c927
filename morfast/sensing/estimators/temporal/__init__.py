"""The temporal network, with which `auto` follows moving loads if it beats windowed least squares."""
