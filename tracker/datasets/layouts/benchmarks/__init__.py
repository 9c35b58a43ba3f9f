"""The layouts of public benchmarks."""
