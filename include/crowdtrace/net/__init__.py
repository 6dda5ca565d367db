"""The one HTTP client, and the WebSocket client that builds on it."""
