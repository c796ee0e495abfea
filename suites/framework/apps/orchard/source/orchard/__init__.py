"""An orchard's harvest figures."""
