"""The Point and the Car among Safety-Gymnasium's scenery."""
