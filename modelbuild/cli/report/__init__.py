"""What people read: the manifest and the HTML report."""
