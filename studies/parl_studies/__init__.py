"""The task families and plots of the studies. `parl` imports none of them."""
