"""Private support for dispatchers. The dispatchers themselves are outside it, because pickles name their modules."""
