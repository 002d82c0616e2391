"""The experiments of Oneto et al., Learning Fair and Transferable Representations."""
