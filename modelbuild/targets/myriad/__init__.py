"""Blobs for the Myriad X, and the packages that DepthAI loads."""
