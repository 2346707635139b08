"""What keyrng needs to know of JAX and XLA beyond their public interface."""
