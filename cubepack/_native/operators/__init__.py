"""What torch's dispatcher and XLA call to run an operator."""
