"""Models. One with every slot known is a distribution."""
