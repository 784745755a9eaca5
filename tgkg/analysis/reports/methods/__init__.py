"""Each method's own pictures, one method a file."""
